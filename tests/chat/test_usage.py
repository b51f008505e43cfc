import random
from collections import defaultdict
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.chat.models import Usage
from apps.jobs.models import WorkerTime
from apps.workflows.erase import delete_vector
from tests.chat.support import chat, counted
from tests.support.tenants import ApiClient


def rows(client, **query):
    found, has_more = [], True
    while has_more:
        page = client.get("/v1/usage", query | ({"after": found[-1]["id"]} if found else {})).json()
        found += page["data"]
        has_more = page["has_more"]
    return found


def test_usage_is_kept_by_key_and_vector(acme, outsider, shop, base_model):
    for client, model in [(acme.chat, "shop"), (acme.chat, "shop@1"), (acme.api, "shop")]:
        chat(client, model)
    chat(acme.chat, base_model.model_id)
    chat_key, manage_key = acme.chatter.key.id, acme.actor.key.id
    assert {
        (row["key_id"], row["vector"]): (row["requests"], row["prompt_tokens"])
        for row in rows(acme.api)
    } == {
        (chat_key, "shop"): (2, 14),
        (manage_key, "shop"): (1, 7),
        (chat_key, base_model.model_id): (1, 7),
    }
    assert counted(acme) == (4, 28, 12)
    assert len(rows(acme.api, vector="shop", key=chat_key)) == 1
    assert rows(outsider.api) == []
    assert acme.chat.get("/v1/usage").status_code == 403


def test_a_key_limited_to_a_vector_sees_only_its_usage(acme, shop, base_model):
    chat(acme.chat)
    chat(acme.chat, base_model.model_id)
    client = ApiClient(acme.new_key("manage", vectors=["shop"]))
    assert {row["vector"] for row in rows(client)} == {"shop"}
    assert client.get("/v1/usage/daily").json()["data"][-1]["requests"] == 1


def test_usage_outlives_its_vector(acme, shop):
    chat(acme.chat)
    delete_vector(actor=acme.actor, name="shop")
    assert sum(row["requests"] for row in rows(acme.api, vector="shop")) == 1


@pytest.mark.parametrize("limit", [1, 2, 7])
def test_pages_join_chat_and_training_without_gaps_or_repeats(acme, limit):
    generator = random.Random(limit)
    expected = defaultdict(lambda: [0, 0.0])
    for age in range(3):
        for key_id in ("", "key_a"):
            for name in ("a", "B", "a-b", "org/model:1"):
                day = timezone.localdate() - timedelta(days=age)
                place = {"day": day, "key_id": key_id, "vector_name": name}
                place["organisation"] = acme.organisation
                if generator.random() < 0.7:
                    Usage.objects.create(**place, requests=2, prompt_tokens=1, completion_tokens=1)
                    expected[str(day), key_id, name][0] = 2
                if generator.random() < 0.7:
                    WorkerTime.objects.create(**place, seconds=1.5)
                    expected[str(day), key_id, name][1] = 1.5
    found = rows(acme.api, limit=limit)
    assert len(found) == len(expected)
    assert expected == {
        (row["day"], row["key_id"], row["vector"]): [row["requests"], row["worker_seconds"]]
        for row in found
    }
    days = acme.api.get("/v1/usage/daily").json()["data"]
    assert len(days) == 30
    assert sum(day["worker_seconds"] for day in days) == sum(both[1] for both in expected.values())


@pytest.mark.parametrize(
    ("query", "param"),
    [
        ({"start": "yesterday"}, "start"),
        ({"start": "2030-01-02", "end": "2030-01-01"}, "start"),
        ({"start": "2020-01-01", "end": "2030-01-01"}, "start"),
        ({"after": "nonsense"}, "after"),
        ({"vector": "a\0"}, "vector"),
    ],
)
def test_a_bad_query_names_its_field(acme, query, param):
    response = acme.api.get("/v1/usage", query)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
