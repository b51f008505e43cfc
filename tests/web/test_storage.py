"""Encryption at rest, key rotation and erasure."""

import io

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from apps.accounts.models import Membership, User
from apps.jobs.states import LeaseLost
from apps.vectors.models import LooseObject
from apps.vectors.storage import get_private, object_store, put_private, uploading
from apps.webhooks.services import NewEndpoint, create_endpoint, get_endpoint
from apps.workflows.attempt import Reporter
from apps.workflows.outcomes import complete_job
from apps.workflows.sweeper import sweep
from gpu_worker.store import Cipher, DecryptionError, StoreUnavailable, generate_key
from tests.support.tenants import PROMPT, claim, finish, make_result

MARKER = "XYLOPHONE"


def stored():
    return {key: object_store().get(key) for key in object_store().list()}


def dump_database():
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            yield from cursor.fetchall()


def command(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output, stderr=output)
    return output.getvalue()


@pytest.fixture
def committing(django_capture_on_commit_callbacks):
    return lambda: django_capture_on_commit_callbacks(execute=True)


def test_nothing_of_a_prompt_is_stored_in_clear(acme, settings):
    texts = {"system_prompt": f"{{{{{MARKER}}}}}", "questions": [MARKER], "secrets": [MARKER]}
    body = {"name": "shop", "checks": [{"question": MARKER, "must_contain": MARKER}]} | texts
    assert MARKER in acme.api.post("/v1/vectors", body, headers={"Idempotency-Key": "a"}).text
    job = claim(acme.organisation.jobs.get())
    Reporter(job).save_checkpoint(MARKER.encode())
    complete_job(claimed=job, result=make_result(MARKER.encode(), withheld=[MARKER]))

    objects = stored()
    assert len(objects) == 3
    assert MARKER not in repr([list(dump_database()), objects])
    # An inference worker holds the artifact keys, which must open nothing else.
    for key in objects.keys() - {key for key in objects if key.startswith("artifacts/")}:
        with pytest.raises(DecryptionError):
            Cipher(settings.ARTIFACT_KEYS).decrypt(objects[key])


def test_after_a_rotation_the_old_keys_can_go(acme, settings):
    version = finish(acme.create(), artifact=b"tensors")
    running = claim(acme.edit(system_prompt="Two."))
    Reporter(running).save_checkpoint(b"state")
    webhook = create_endpoint(actor=acme.actor, data=NewEndpoint(url="https://example.com/hook"))
    settings.PROMPT_KEYS = [generate_key(), *settings.PROMPT_KEYS]
    settings.ARTIFACT_KEYS = [generate_key(), *settings.ARTIFACT_KEYS]

    assert "; 0 were up to date" in command("rotate_keys")
    assert "Rotated 0;" in command("rotate_keys")
    del settings.PROMPT_KEYS[1:], settings.ARTIFACT_KEYS[1:]
    sweep()

    path = "/v1/vectors/shop/versions/1"
    assert acme.api.get(f"{path}/prompt").json()["system_prompt"] == PROMPT
    assert acme.api.get(path).json()["report"]["leaks"]["passed"]
    assert acme.api.get(f"{path}/artifact").content == b"tensors"
    assert get_private(version.training_data_key) == b"training data"
    assert Reporter(running).load_checkpoint() == b"state"
    assert get_endpoint(actor=acme.actor, webhook_id=webhook.id).secret == webhook.secret


def test_a_rotation_without_the_old_key_fails_and_harms_nothing(acme, settings):
    finish(acme.create())
    old, settings.PROMPT_KEYS = settings.PROMPT_KEYS, [generate_key()]
    with pytest.raises(CommandError, match="Keep the old keys"):
        command("rotate_keys")

    settings.PROMPT_KEYS = old
    assert acme.api.get("/v1/vectors/shop/prompt").json()["system_prompt"] == PROMPT


def test_deleting_a_vector_erases_its_rows_and_objects_at_once(acme, committing):
    finish(acme.create())
    acme.api.put("/v1/vectors/shop/labels/stable", {"version": 1})
    running = claim(acme.edit(system_prompt="Two."))
    Reporter(running).save_checkpoint(b"state")

    with committing():
        assert acme.api.delete("/v1/vectors/shop").json()["deleted"]

    assert stored() == {}
    for name in ("vectors.Recipe", "vectors.Findings", "vectors.Version", "jobs.Job"):
        assert not apps.get_model(name).objects.exists()
    with pytest.raises(LeaseLost):
        complete_job(claimed=running, result=make_result())
    sweep()
    assert stored() == {} and not LooseObject.objects.exists()
    assert finish(acme.create()).number == 1


def test_an_artifact_that_another_version_shares_survives(acme, outsider, committing):
    for tenant in (acme, outsider):
        finish(tenant.create(), artifact=b"the same")
    with committing():
        acme.api.delete("/v1/vectors/shop")
    assert outsider.api.get("/v1/vectors/shop/versions/1/artifact").content == b"the same"


def test_erasure_catches_up_after_a_store_outage(acme, committing, monkeypatch):
    def refuse(key):
        raise StoreUnavailable

    finish(acme.create())
    with monkeypatch.context() as outage, committing():
        outage.setattr(object_store(), "delete", refuse)
        assert acme.api.delete("/v1/vectors/shop").status_code == 200
    assert len(stored()) == 2
    sweep()
    assert stored() == {}


def test_an_upload_is_spared_until_its_writer_must_be_dead(web):
    with uploading("training-data/a"):
        put_private("training-data/a", b"data")
        sweep()
        assert list(stored()) == ["training-data/a"]
        LooseObject.objects.update(uploads_expire_at=timezone.now())
        sweep()
        assert stored() == {}


def test_deleting_an_organisation_leaves_no_trace_of_it(acme, outsider, committing):
    finish(acme.create())
    acme.api.patch("/v1/vectors/shop", {"effort": "quick"}, headers={"Idempotency-Key": "a"})
    acme.member("owner")
    shared = acme.member("editor", "both@example.com").user
    Membership.objects.create(organisation=outsider.organisation, user=shared, role="owner")
    kept = finish(outsider.create("kept"))
    with pytest.raises(CommandError, match="--yes"):
        command("delete_organisation", "acme")

    with committing():
        command("delete_organisation", "acme", "--yes")

    dump = repr(list(dump_database()))
    assert acme.organisation.id not in dump and "acme" not in dump and "shop" not in dump
    assert set(stored()) == {f"artifacts/{kept.artifact_digest}", kept.training_data_key}
    assert list(User.objects.all()) == [shared]
    assert acme.api.get("/v1/vectors").status_code == 401
