from datetime import timedelta

from django.utils import timezone

from apps.api.models import StoredReply
from apps.jobs.models import Job
from tests.support.tenants import finish

NEW = {"name": "shop", "system_prompt": "Hi"}
ONCE = {"Idempotency-Key": "request-1"}


def test_a_repeated_request_gets_the_first_reply(acme):
    first, second = (acme.api.post("/v1/vectors", NEW, headers=ONCE) for _ in range(2))

    assert (second.status_code, second.content) == (202, first.content)
    assert (second["ETag"], second["Idempotent-Replayed"]) == (first["ETag"], "true")
    assert Job.objects.count() == 1


def test_a_repeated_rollback_goes_back_only_once(acme):
    finish(acme.create())
    for prompt in ("Two.", "Three."):
        finish(acme.edit(system_prompt=prompt))
    for _ in range(2):
        acme.api.post("/v1/vectors/shop/rollback", headers=ONCE)
    assert acme.api.get("/v1/vectors/shop").json()["live_version"] == 2


def test_a_key_cannot_be_used_for_another_request_until_it_expires(acme):
    acme.api.post("/v1/vectors", NEW, headers=ONCE)
    other = NEW | {"name": "other"}

    refused = acme.api.post("/v1/vectors", other, headers=ONCE)
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "idempotency_key_reused")
    StoredReply.objects.update(created_at=timezone.now() - timedelta(hours=25))
    assert acme.api.post("/v1/vectors", other, headers=ONCE).status_code == 202


def test_a_refusal_does_not_use_up_the_key(acme):
    assert acme.api.post("/v1/vectors", {"name": "shop"}, headers=ONCE).status_code == 400
    assert acme.api.post("/v1/vectors", NEW, headers=ONCE).status_code == 202


def test_tenants_do_not_share_keys(acme, outsider):
    replies = [t.api.post("/v1/vectors", NEW, headers=ONCE).json() for t in (acme, outsider)]
    assert replies[0]["id"] != replies[1]["id"]
