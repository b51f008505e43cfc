"""One fp32 worker for each engine, shared by every test in this folder."""

from contextlib import ExitStack

import pytest
import torch

from gpu_worker.model.loading import load_model
from gpu_worker.store import ArtifactStore, Cipher, open_store
from tests.serving.support import (
    KEY,
    MAX_BATCH,
    MAX_QUEUE,
    TOKEN,
    Reference,
    WorkerClient,
    random_steering,
)
from tests.support.inference import WorkerProcess
from tests.support.tiny_model import build_tiny_model

# Like Llama-3's, it writes BOS itself; like Qwen's, it shows tools and their calls.
TEMPLATE = (
    "{{ bos_token }}"
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
FLAGS = (
    *("--dtype", "float32", "--cache-gib", 0.1),
    *("--max-batch", MAX_BATCH, "--bank-slots", MAX_BATCH, "--max-queue", MAX_QUEUE),
)


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"), template=TEMPLATE)


@pytest.fixture(scope="package")
def store_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="package")
def store(store_folder):
    return ArtifactStore(open_store(str(store_folder)), Cipher([KEY]))


@pytest.fixture(scope="package")
def reference(model, store):
    return Reference(load_model(model, torch.float32), store)


@pytest.fixture(scope="package")
def endless(reference):
    """Fields of a request that runs for thousands of steps."""
    steering = random_steering(0, rank=0, layers=(3,))
    letter = reference.model.chat.encode("a")[0]
    steering.v[0] = 1000 * reference.model.network.lm_head.weight[letter]
    return {"artifact": reference.save(steering), "max_tokens": 4000}


@pytest.fixture(scope="package")
def client_for(model, store_folder):
    """Starts an engine's worker on first use, and again if a test has ended it."""
    settings = {"store_url": store_folder, "artifact_keys": KEY, "token": TOKEN, "flags": FLAGS}
    clients = {}

    def get(engine):
        if engine not in clients or clients[engine].worker.process.poll() is not None:
            worker = running.enter_context(WorkerProcess(model, engine=engine, **settings))
            worker.wait_until_ready()
            clients[engine] = WorkerClient(worker, model)
            running.callback(clients[engine].http.close)
        return clients[engine]

    with ExitStack() as running:
        yield get


@pytest.fixture
def transformers_client(client_for):
    return client_for("transformers")


@pytest.fixture
def vllm_client(client_for):
    return client_for("vllm")


@pytest.fixture(params=["transformers", "vllm"])
def client(request, client_for):
    return client_for(request.param)
