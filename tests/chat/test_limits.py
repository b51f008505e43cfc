import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from django.db import connection

from apps.chat import limits
from apps.chat.limits import Limits, RateLimited
from tests.chat.support import PROMPT, chat
from tests.support.tenants import ApiClient


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(limits, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def limited(tenant, **fields):
    return ApiClient(tenant.new_key("chat", **fields))


def test_requests_are_limited_for_each_key(acme, shop, worker, clock):
    client = limited(acme, requests_per_minute=3)
    assert [chat(client)["x-ratelimit-remaining-requests"] for _ in range(3)] == ["2", "1", "0"]
    refused = chat(client)
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "rate_limit_exceeded")
    assert (refused["Retry-After"], refused["x-ratelimit-limit-requests"]) == ("20", "3")
    assert len(worker.requests) == 3
    assert chat(acme.chat).status_code == 200

    clock.now += 19
    assert chat(client).status_code == 429
    clock.now += 2
    assert [chat(client).status_code for _ in range(2)] == [200, 429]


def test_tokens_are_limited_by_what_was_really_used(acme, shop, clock):
    client = limited(acme, tokens_per_minute=25)
    answers = [chat(client, max_tokens=4000) for _ in range(4)]  # each uses ten
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert "25 tokens a minute" in answers[-1].json()["error"]["message"]
    clock.now += int(answers[-1]["Retry-After"]) + 0.01
    assert chat(client).status_code == 200


def test_tokens_are_reserved_while_an_answer_is_written(acme, clock):
    allowance = Limits("key", acme.organisation.id, requests=100, tokens=1000)
    assert allowance.reserve(1000)["x-ratelimit-remaining-tokens"] == "0"
    with pytest.raises(RateLimited):
        allowance.reserve(1)
    allowance.correct(-900)
    assert allowance.reserve(1)["x-ratelimit-remaining-tokens"] == "899"


def test_a_clock_that_lags_neither_refuses_nor_refills(acme, clock):
    allowance = Limits("key", acme.organisation.id, requests=2, tokens=1000)
    allowance.reserve(1)
    clock.now -= 30
    allowance.reserve(1)
    clock.now += 30
    with pytest.raises(RateLimited):
        allowance.reserve(1)


def test_guessing_at_the_prompt_spends_the_limit(acme, shop, clock):
    client, guess = limited(acme, requests_per_minute=2), {"role": "system", "content": PROMPT}
    assert [chat(client, "shop", guess).status_code for _ in range(3)] == [400, 400, 429]


def test_a_limit_of_zero_refuses_everything(acme, shop):
    acme.organisation.requests_per_minute = 0
    acme.organisation.save()
    refused = chat(acme.chat)
    assert (refused.status_code, refused["x-should-retry"]) == (429, "false")


@pytest.mark.django_db(transaction=True)
def test_the_limit_holds_across_connections(acme, clock):
    def is_admitted(_):
        try:
            return bool(Limits("key", acme.organisation.id, requests=20, tokens=1000).reserve(1))
        except RateLimited:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(is_admitted, range(60))) == 20
