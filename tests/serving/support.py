"""Calling a worker as the gateway does, and the answers that it must match."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psutil
import torch
from prometheus_client.parser import text_string_to_metric_families

from gpu_worker.model.artifact import Artifact
from gpu_worker.model.steering import Steering, steered
from gpu_worker.protocol.inference import CHAT_PATH, DONE, Frame
from tests.support.servers import wait_until

TOKEN = "t" * 32
KEY = "k" * 32
MAX_BATCH = 8
MAX_QUEUE = 32
CONTEXT = 4096


def random_steering(seed, rank=4, layers=(1, 2, 3), width=64):
    generator = torch.Generator().manual_seed(seed)
    zeros = Steering.zeros(layers, width, rank)
    weights = (torch.randn(t.shape, generator=generator) for t in (zeros.v, zeros.a, zeros.b))
    return Steering(zeros.layers, *((0.3 * w).bfloat16().float() for w in weights))


def user(text):
    return [{"role": "user", "content": text}]


class Reference:
    """Greedy decoding with the library's own attention and training's steering, and no cache."""

    def __init__(self, model, store=None):
        self.model, self.store = model, store

    def save(self, steering):
        return self.store.put(Artifact(self.model.ref, steering).to_bytes())

    @torch.inference_mode()
    def tokens(self, prompt, steering, limit, frequency_penalty=0, presence_penalty=0):
        written = []
        with steered(self.model.blocks, steering):
            while len(written) < limit and not self.model.stop_tokens.intersection(written):
                ids = torch.tensor([prompt + written])
                logits = self.model.network(ids, use_cache=False).logits[0, -1]
                for token in set(written):
                    logits[token] -= frequency_penalty * written.count(token) + presence_penalty
                written.append(int(logits.argmax()))
        return written

    def text(self, messages, steering=None, limit=12, **penalties):
        prompt = self.model.chat.render(messages, steered=steering is not None)
        return self.model.chat.decode(self.tokens(prompt, steering, limit, **penalties))


class WorkerClient:
    def __init__(self, worker, model):
        self.worker, self.model = worker, model
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=worker.url, headers=headers, timeout=300)

    def body(self, messages="Hello", *, artifact=None, tenant="acme", **fields):
        messages = user(messages) if isinstance(messages, str) else messages
        chat = {"model": "bot", "messages": messages, "temperature": 0, "max_tokens": 12, **fields}
        model = self.model.model_dump()
        return {"chat": chat, "base_model": model, "tenant": tenant, "artifact": artifact}

    def post(self, *args, **fields):
        return self.http.post(CHAT_PATH, json=self.body(*args, **fields))

    def complete(self, *args, **fields):
        response = self.post(*args, **fields)
        assert response.status_code == 200, response.text + self.worker.output()
        return response.json()

    def text(self, *args, **fields):
        return self.complete(*args, **fields)["choices"][0]["message"]["content"]

    def texts_at_once(self, requests):
        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(lambda fields: self.text(**fields), requests))

    def refusal(self, *args, status=400, **fields):
        response = self.post(*args, **fields)
        assert response.status_code == status, response.text
        return response.json()["error"]

    @contextmanager
    def frames(self, *args, **fields):
        body = self.body(*args, stream=True, **fields)
        with self.http.stream("POST", CHAT_PATH, json=body) as response:
            assert response.status_code == 200, response.read()
            yield map(Frame.from_line, response.iter_lines())

    def chunks(self, *args, **fields):
        with self.frames(*args, **fields) as frames:
            *chunks, last = frames
        assert last.last and last.payload == DONE, last.payload + self.worker.output()
        return [json.loads(frame.payload) for frame in chunks]

    def processes(self):
        main = psutil.Process(self.worker.process.pid)
        return [main, *main.children(recursive=True)]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        name = f"sysvec_inference_{name}"
        return sum(s.value for s in samples if (s.name, s.labels) == (name, labels))

    def wait_for_open_answers(self, count):
        wait_until(lambda: self.metric("open_answers") == count, f"{count} open answers")


def deltas(chunks, index=0):
    return [c["delta"] for chunk in chunks for c in chunk["choices"] if c["index"] == index]


def streamed_text(chunks, index=0):
    return "".join(delta.get("content", "") for delta in deltas(chunks, index))
