"""Generated from the route table, so that a new route cannot escape these rules."""

import re

import pytest
from django.apps import apps
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.dashboard.urls import pages
from tests.dashboard.routes import CALLS, MARKER, PAGES, furnish, signed_in
from tests.support.tenants import finish

FOR_VIEWERS = {"vectors", "vector", "version", "jobs", "job", "usage", "members"}
FOR_OWNERS = {
    "settings",
    "delete_organisation",
    "change_role",
    "remove_member",
    "revoke_invitation",
}


@pytest.fixture
def unchanged(values):
    """Call it to note every row; the test then fails if any has changed by its end."""
    labels = ("accounts", "vectors", "jobs", "webhooks")
    models = [model for label in labels for model in apps.get_app_config(label).get_models()]
    noted = []

    def rows():
        return {model: list(model.objects.order_by("pk").values()) for model in models}

    yield lambda: noted.append(rows())
    assert noted == [rows()]


def test_only_the_known_routes_lie_outside_an_organisation():
    assert [str(route.pattern) for route in pages] == [
        *("", "account/sign-in", "account/sign-out", "account/enter", "account/join"),
        *("account/password", "orgs/new", "orgs/<id:org>/", "^(?:account|orgs)/"),
    ]


def test_a_stranger_or_an_api_key_is_sent_to_sign_in(acme, values, unchanged):
    unchanged()
    for client in (Client(), Client(headers={"Authorization": f"Bearer {acme.key}"})):
        for route, method in CALLS:
            response = route.call(client, method, values)
            assert response.get("Location", "").startswith("/account/sign-in?next="), route


def test_an_outsider_finds_nothing_even_as_an_operator(outsider, values, unchanged):
    user = outsider.member().user
    user.is_staff = user.is_superuser = True
    user.save()
    client = signed_in(user)
    unchanged()
    for route, method in CALLS:
        assert route.call(client, method, values).status_code == 404, route
    within_their_own = values | {"org": outsider.organisation.id}
    for route, method in CALLS:
        if route.parameters or route.name == "chat":
            assert route.call(client, method, within_their_own).status_code == 404, route


def test_a_viewer_changes_nothing_and_sees_nothing_of_a_prompt(acme, values, unchanged):
    client = signed_in(acme.member("viewer").user)
    unchanged()
    for route, method in CALLS:
        response = route.call(client, method, values)
        allowed = method == "GET" and route.name in FOR_VIEWERS
        assert response.status_code == (200 if allowed else 403), route
        assert MARKER.encode() not in response.content, route


def test_an_editor_cannot_manage_members_or_the_organisation(acme, values, unchanged):
    client = signed_in(acme.member("editor").user)
    unchanged()
    for route, method in CALLS:
        if route.name in FOR_OWNERS or (route.name, method) == ("members", "POST"):
            assert route.call(client, method, values).status_code == 403, route


def test_every_post_needs_its_csrf_token(owner, values, unchanged):
    owner.handler.enforce_csrf_checks = True
    unchanged()
    responses = [route.call(owner, method, values) for route, method in CALLS if method == "POST"]
    outside = ("sign-in", "sign-out", "join", "password")
    responses += map(owner.post, [*(f"/account/{path}" for path in outside), "/orgs/new"])
    for response in responses:
        assert (response.status_code, "has expired" in response.text) == (403, True)


def test_a_page_that_shows_prompt_text_logs_the_read(acme, owner, values):
    reads = acme.organisation.audit_log.filter(action__endswith=".read", actor="owner@acme.test")
    showing = set()
    for route in PAGES:
        before = reads.count()
        if MARKER.encode() in route.call(owner, "GET", values).content or route.name == "artifact":
            showing.add(route.name)
        assert (reads.count() > before) == (route.name in showing), route
    assert showing == {"edit", "version", "prompt", "artifact"}


def test_every_page_escapes_markup_and_obeys_a_strict_policy(owner, values):
    for route in PAGES:
        response = route.call(owner, "GET", values)
        assert response.status_code == 200, route
        policy = response["Content-Security-Policy"]
        assert policy.startswith("default-src 'self';") and "unsafe" not in policy
        assert response["Cache-Control"] == "no-store"
        if route.name != "artifact":
            assert "<img src=x" not in response.text, route
            assert not re.search(r'<style|\sstyle=|<script(?![^>]* src="/)', response.text), route


def test_no_page_makes_more_queries_as_the_organisation_grows(acme, owner, values):
    def counts():
        found = {}
        for route in PAGES:
            with CaptureQueriesContext(connection) as queries:
                assert route.call(owner, "GET", values).status_code == 200
            found[route.name] = len(queries)
        return found

    owner.get(PAGES[0].url(values))  # the first page also notes the organisation in the session
    small = counts()
    for number in range(3):
        furnish(acme, f"more-{number}")
        finish(acme.edit(system_prompt=f"Edit {number}."))
    assert counts() == small
    assert max(small.values()) <= 14
