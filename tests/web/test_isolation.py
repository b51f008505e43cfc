"""Generated from the route table, so that a new route cannot escape these rules."""

import re

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.jobs.models import Worker
from tests.dashboard.routes import furnish
from tests.support.tenants import ApiClient, finish
from tests.web.routes import CHAT, all_views, api_routes

FOR_CHAT_KEYS = {CHAT, "v1/models", "v1/models/<path:model>"}
# The dashboard's own tests walk the routes under the prefixes that need a session.
OUTSIDE_THE_API = {"", "account", "admin", "orgs", "static", "docs", "openapi.json"}


@pytest.fixture
def values(acme):
    return furnish(acme, "acmes-own")


def rows():
    """Everything, but for when keys were last used."""
    labels = ("accounts", "vectors", "jobs", "webhooks")
    found = [
        row
        for label in labels
        for model in apps.get_app_config(label).get_models()
        for row in model.objects.order_by("pk").values()
    ]
    return [row | {"last_used_at": None} for row in found]


def test_no_route_lies_outside_the_known_prefixes():
    prefixes = {re.search(r"[\w.]+|$", pattern)[0] for pattern, _ in all_views()}
    assert prefixes == OUTSIDE_THE_API | {"v1"}


def test_the_owner_finds_everything_that_the_others_must_not(acme, values):
    for route in api_routes():
        if route.method == "GET":
            assert route.call(acme.api, values).status_code == 200, route


def test_every_route_needs_a_working_key(acme, values):
    revoked = acme.api.post("/v1/keys", {"scope": "manage"}).json()
    acme.api.delete(f"/v1/keys/{revoked['id']}")
    before = rows()
    for key in (None, "sv-unknown", revoked["secret"]):
        for route in api_routes():
            response = route.call(ApiClient(key), values)
            assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer"), route
    assert rows() == before


def test_a_chat_key_only_chats(acme, values):
    client = acme.chat
    before = rows()
    for route in api_routes():
        if route.pattern not in FOR_CHAT_KEYS:
            assert route.call(client, values).status_code == 403, route
    assert rows() == before


def test_an_outsider_finds_nothing(outsider, values):
    before = rows()
    traces = [value for value in values.values() if isinstance(value, str)]
    for route in api_routes():
        if route.names_an_object:
            assert route.call(outsider.api, values).status_code == 404, route
        elif route.method == "GET":
            response = route.call(outsider.api, values)
            assert response.status_code == 200, route
            assert not [trace for trace in traces if trace in response.text], route
    assert rows() == before


def test_a_key_limited_to_another_vector_finds_nothing(acme, values):
    client = ApiClient(acme.new_key("manage", vectors=["another"]))
    before = rows()
    for route in api_routes():
        response = route.call(client, values)
        if route.names_an_object or route.method != "GET":
            assert response.status_code in (403, 404), route
        else:
            assert values["name"] not in response.text, route
            assert values["key_id"] not in response.text, route
    assert rows() == before


def test_no_route_makes_more_queries_as_the_organisation_grows(acme, base_model, values):
    def counts():
        found = {}
        for route in api_routes():
            if route.method == "GET":
                with CaptureQueriesContext(connection) as queries:
                    assert route.call(acme.api, values).status_code == 200
                found[route] = len(queries)
        return found

    Worker.objects.create(name="worker", base_model=base_model)
    acme.create("queued")
    small = counts()
    for number in range(3):
        furnish(acme, f"more-{number}")
        finish(acme.edit(values["name"], system_prompt=f"Edit {number}."))
        acme.api.put(f"/v1/vectors/{values['name']}/labels/l{number}", {"version": number + 1})
        acme.create(f"queued-{number}")
    assert counts() == small
    assert max(small.values()) <= 7
