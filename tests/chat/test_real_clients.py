"""Unchanged third-party clients against the whole service."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import openai
import pytest

from tests.support.servers import wait_until

QUESTION = "When do you open?"


@pytest.fixture
def owner(owner):
    owner.ask("bakery", QUESTION)  # in bf16, a cached prefix may change an answer
    return owner


def test_the_openai_client(owner):
    plain = owner.ask("bakery", QUESTION)
    *chunks, last = owner.ask(
        "bakery", QUESTION, stream=True, stream_options={"include_usage": True}
    )
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert streamed == plain.choices[0].message.content != ""
    assert {plain.model, *(chunk.model for chunk in chunks)} == {"bakery@1"}
    assert last.usage == plain.usage
    assert "bakery" in [model.id for model in owner.openai.models.list()]


def test_the_openai_client_gets_its_own_errors(owner):
    with pytest.raises(openai.NotFoundError) as missing:
        owner.ask("butcher")
    assert missing.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError) as too_long:
        owner.ask("bakery", "loaf " * 5000, stream=True)
    assert too_long.value.code == "context_length_exceeded"


def test_langchain_and_litellm(owner):
    expected = owner.ask("bakery", QUESTION).choices[0].message.content
    script = Path(__file__).with_name("other_clients.py")
    result = subprocess.run(
        [sys.executable, script, str(owner.base_url.join("/v1")), owner.key, "bakery", QUESTION],
        # No proxy and no tracing from the shell, and LiteLLM's price list from its own package.
        env={"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[-1]) == {
        "langchain": [expected, expected],
        "litellm": [expected, expected],
        "refused": [],
    }


def test_hanging_up_frees_the_workers_slot_and_is_counted(service, owner):
    with closing(sqlite3.connect(service.data / "sysvec.sqlite3")) as database:
        (worker_url,) = database.execute(
            "SELECT inference_url FROM vectors_basemodelentry"
        ).fetchone()
    key = owner.call("POST", "/v1/keys", scope="chat")
    choices, length = 8, 3000
    with service.client(key["secret"]).ask(
        "bakery", stream=True, n=choices, max_tokens=length
    ) as chunks:
        next(chunks)

    def is_idle():
        metrics = httpx.get(f"{worker_url}/metrics", trust_env=False).text
        return "sysvec_inference_open_answers 0.0" in metrics and 'outcome="cancelled"' in metrics

    wait_until(is_idle, "the worker to drop the request")
    (row,) = wait_until(lambda: owner.call("GET", f"/v1/usage?key={key['id']}")["data"], "usage")
    assert row["requests"] == 1
    assert row["completion_tokens"] < choices * length
