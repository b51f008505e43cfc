import pytest

from apps.webhooks import services
from tests.support.tenants import PROMPT, ApiClient, finish

URL = "https://example.com/in"


def test_a_webhook_is_created_read_tested_and_deleted(acme):
    created = acme.api.post("/v1/webhooks", {"url": URL, "events": ["job.failed"]})
    shown = created.json()
    assert (created.status_code, shown.pop("secret")[:6]) == (201, "whsec_")
    path = f"/v1/webhooks/{shown['id']}"
    assert acme.api.get(path).json() == shown
    assert acme.api.get("/v1/webhooks").json()["data"] == [shown]

    tests = [acme.api.post(f"{path}/test").json() for _ in range(2)]
    (delivery,) = acme.api.get(f"{path}/deliveries").json()["data"]
    assert {test["id"] for test in tests} == {delivery["id"]}
    assert delivery["payload"]["type"] == "webhook.test"
    assert acme.api.post(f"{path}/deliveries/{delivery['id']}/retry").status_code == 202

    assert acme.api.delete(path).json()["deleted"]
    assert acme.api.get(path).status_code == 404
    assert acme.logged("webhook.created")[0].details == {"host": "example.com"}


def test_jobs_and_versions_are_announced_without_the_prompt(acme):
    webhook = acme.api.post("/v1/webhooks", {"url": URL}).json()
    finish(acme.create())
    finish(acme.edit(system_prompt=f"{PROMPT} Be brief."), hold="leak")
    acme.api.post(f"/v1/jobs/{acme.edit(system_prompt='Another.').id}/cancel")
    log = acme.api.get(f"/v1/webhooks/{webhook['id']}/deliveries")
    assert {delivery["event_type"] for delivery in log.json()["data"]} == {
        *("job.started", "job.succeeded", "job.cancelled"),
        *("version.ready", "version.promoted", "version.held"),
    }
    assert "TANDEM" not in log.text


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"url": "http://192.168.0.1/"}, "url"),
        ({"url": "file:///etc/hosts"}, "url"),
        ({"url": URL, "events": ["job.exploded"]}, "events[0]"),
        ({"url": URL, "events": []}, "events"),
    ],
)
def test_bad_input_names_the_field_and_leaves_nothing(acme, body, param):
    response = acme.api.post("/v1/webhooks", body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert not acme.organisation.webhooks.exists()


def test_a_key_limited_to_some_vectors_cannot_hear_of_the_others(acme):
    limited = ApiClient(acme.new_key("manage", vectors=["shop"]))
    assert limited.post("/v1/webhooks", {"url": URL}).status_code == 403


def test_the_number_of_webhooks_is_limited(acme):
    attempts = range(services.MAX_ENDPOINTS + 1)
    statuses = [acme.api.post("/v1/webhooks", {"url": URL}).status_code for _ in attempts]
    assert statuses == [201] * services.MAX_ENDPOINTS + [429]
