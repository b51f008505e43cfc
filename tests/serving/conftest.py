"""One fp32 worker for each engine, shared by every test in this folder."""

import pytest
import torch

from gpu_worker.model.loading import load_model
from gpu_worker.store import ArtifactStore, Cipher, open_store
from tests.serving.support import KEY, MAX_BATCH, MAX_QUEUE, TOKEN, Reference, WorkerClient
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


def _client(engine, model, store_folder):
    settings = {"store_url": store_folder, "artifact_keys": KEY, "token": TOKEN}
    with WorkerProcess(model, engine=engine, flags=FLAGS, **settings) as worker:
        worker.wait_until_ready()
        client = WorkerClient(worker, model)
        with client.http:
            yield client


@pytest.fixture(scope="package")
def transformers_client(model, store_folder):
    yield from _client("transformers", model, store_folder)


@pytest.fixture(scope="package")
def vllm_client(model, store_folder):
    yield from _client("vllm", model, store_folder)


@pytest.fixture(params=["transformers", "vllm"])
def client(request):
    return request.getfixturevalue(f"{request.param}_client")
