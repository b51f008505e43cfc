"""Huge and deeply nested bodies, sent to a real web process whose memory is capped."""

import json
import resource
import time
from pathlib import Path

import pytest

from gpu_worker.protocol.chat import MAX_BODY_BYTES
from tests.support.web_only import WebOnly

HEADROOM = 256 * 2**20
MEBIBYTE = b" " * 2**20


def kibibytes(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return int(dict(line.split(":", 1) for line in lines)[name].split()[0])


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with WebOnly(tmp_path_factory.mktemp("limits"), model=None) as service:
        client = service.client(service.create_key())
        assert client.get("/v1/vectors").status_code == 200
        pid = service.processes["web"].pid
        cap = kibibytes(pid, "VmData") * 1024 + HEADROOM
        resource.prlimit(pid, resource.RLIMIT_DATA, (cap, cap))
        yield client


def within_limit(opening, item, closing):
    return opening + item * ((MAX_BODY_BYTES - 100) // len(item)) + closing


BODIES = {
    "declared too large": (lambda: MEBIBYTE * 40, {413}),
    "streamed too large": (lambda: (MEBIBYTE for _ in range(400)), {413}),
    "nested lists": (lambda: b"[" * 100_000 + b"]" * 100_000, {400}),
    "nested objects": (lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000, {400}),
    "nested to the size limit": (lambda: within_limit(b"", b"[", b""), {400, 413}),
    "a million objects": (lambda: within_limit(b'{"checks":[', b"{},", b"{}]}"), {400, 413}),
    "many unknown fields": (lambda: json.dumps({f"f{n}": 0 for n in range(200_000)}), {400}),
    "one long number": (lambda: within_limit(b'{"name":', b"9", b"}"), {400}),
    "one long prompt": (lambda: within_limit(b'{"name":"a","system_prompt":"', b"a", b'"}'), {400}),
}


@pytest.mark.parametrize("path", ["/v1/vectors", "/v1/chat/completions"])
@pytest.mark.parametrize("kind", BODIES)
def test_it_is_refused_and_the_service_goes_on(api, path, kind):
    make, statuses = BODIES[kind]
    started = time.monotonic()
    response = api.post(path, content=make())

    assert response.status_code in statuses
    assert len(response.json()["error"]["message"]) < 500
    assert time.monotonic() - started < 20  # against a hang; it takes well under a second
    assert api.get("/v1/vectors").json()["data"] == []
