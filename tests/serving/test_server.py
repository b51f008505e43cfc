"""The worker as a process: who may call it, and how it behaves under load."""

import json
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from typer import BadParameter

from gpu_worker.protocol.inference import CHAT_PATH
from gpu_worker.serving.cli import serve
from tests.serving.support import KEY, MAX_BATCH, MAX_QUEUE, TOKEN, random_steering, user


@pytest.mark.parametrize("header", ["", "Bearer wrong", TOKEN, b"Bearer \xff"])
def test_chat_needs_the_token_and_probes_do_not(transformers_client, header):
    client, headers = transformers_client, {"Authorization": header}
    assert client.http.post(CHAT_PATH, json=client.body(), headers=headers).status_code == 401
    for path in ("/healthz", "/readyz", "/metrics"):
        assert client.http.get(path, headers=headers).status_code == 200


def test_bad_bodies_and_another_model_are_refused(transformers_client):
    client = transformers_client
    assert client.http.post(CHAT_PATH, content=b"{").status_code == 400
    assert client.http.post(CHAT_PATH, content=b" " * (2**23 + 1)).status_code == 413
    assert client.refusal(artifact="../prompts")["param"] == "artifact"
    assert client.refusal(logprobs=True)["param"] == "logprobs"
    other = client.body() | {"base_model": {"id": client.model.id, "revision": "other"}}
    assert client.http.post(CHAT_PATH, json=other).json()["error"]["code"] == "wrong_model"


def test_a_full_queue_refuses_and_disconnects_empty_it(client, endless):
    written = client.metric("tokens_total", kind="completion")
    with ExitStack() as streams:
        for n in (1, MAX_BATCH + MAX_QUEUE - 9, 8):
            body = client.body(n=n, stream=n == 1, **endless)
            streams.enter_context(abandoned_request(client, body))
        client.wait_for_open_answers(MAX_BATCH + MAX_QUEUE)
        response = client.post()
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert response.json()["error"]["code"] == "overloaded"
    client.wait_for_open_answers(0)
    assert client.metric("tokens_total", kind="completion") - written < 4000 * MAX_BATCH
    assert client.text()
    # The engine has dropped them too, or it would still be computing. It may take a moment.
    assert any(cpu_share(client) < 0.1 for _ in range(10))


def abandoned_request(client, body):
    """A connection that sends a request and never reads the reply."""
    url, content = httpx.URL(client.worker.url), json.dumps(body).encode()
    connection = socket.create_connection((url.host, url.port))
    head = f"POST {CHAT_PATH} HTTP/1.1\r\nHost: worker\r\nAuthorization: Bearer {TOKEN}\r\n"
    connection.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
    return connection


def cpu_share(client, seconds=0.5):
    def used():
        return sum(sum(process.cpu_times()[:2]) for process in client.processes())

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def test_a_slow_load_stalls_no_other_request(client, reference, store_folder):
    digest = reference.save(random_steering(500))
    path = store_folder / "artifacts" / digest
    stored = path.read_bytes()
    path.unlink()
    os.mkfifo(path)  # reading it blocks, as a slow store would
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.text, artifact=digest)
        with path.open("wb") as pipe:
            assert client.text(artifact=reference.save(random_steering(501)))
            assert not slow.done()
            pipe.write(stored)
        assert slow.result() == reference.text(user("Hello"), random_steering(500))
    path.unlink()


def test_it_listens_on_loopback_only_and_logs_no_conversation(client):
    client.text("marker-6f1c")
    client.refusal("marker-6f1c" * 1000)
    sockets = [c for process in client.processes() for c in process.net_connections()]
    addresses = {end.ip for c in sockets for end in (c.laddr, c.raddr) if end}
    assert {address.removeprefix("::ffff:") for address in addresses} <= {"127.0.0.1", "::1"}
    assert "marker-6f1c" not in client.worker.output() + client.http.get("/metrics").text


@pytest.mark.parametrize("token", ["", "short"])
def test_it_does_not_start_without_a_good_token(monkeypatch, token):
    monkeypatch.setenv("SYSVEC_WORKER_TOKEN", token)
    with pytest.raises(BadParameter, match="SYSVEC_WORKER_TOKEN"):
        serve("any")


def test_a_missing_vllm_is_named(monkeypatch, model, store_folder):
    monkeypatch.setitem(sys.modules, "vllm", None)
    monkeypatch.setenv("SYSVEC_WORKER_TOKEN", TOKEN)
    monkeypatch.setenv("SYSVEC_ARTIFACT_KEYS", KEY)
    monkeypatch.setenv("SYSVEC_STORE_URL", str(store_folder))
    with pytest.raises(SystemExit, match="the `vllm` extra"):
        serve(model.id, engine="vllm")
