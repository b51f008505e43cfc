"""The worker's side of a job, with short scripts in the place of training."""

import time

import pytest
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.organisations import set_judge_consent
from apps.jobs.models import Job, WorkerTime
from apps.vectors.storage import artifact_store, object_store
from apps.workflows import attempt
from apps.workflows.submit import cancel_job
from apps.workflows.sweeper import sweep
from gpu_worker.protocol.errors import ModelError
from gpu_worker.store import StoreUnavailable
from tests.support.servers import wait_until
from tests.support.tenants import claim, finish, make_result

pytestmark = pytest.mark.django_db(transaction=True)


def run(job, train):
    attempt.run_attempt(claim(job), train)
    return Job.objects.get(pk=job.pk)


def spec_of(job):
    specs = []
    assert run(job, lambda spec, hooks: specs.append(spec) or make_result()).status == "succeeded"
    return specs[0]


def keep_working(hooks):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        hooks.progress("fit", 0.5)
        time.sleep(0.01)


def test_progress_events_losses_and_time_are_recorded(acme):
    job, seen = acme.create(), []

    def train(spec, hooks):
        hooks.progress("teacher", 0.2)
        hooks.note("Wrote 64 questions.")
        for loss in (3.0, 1.0, float("nan")):
            hooks.progress("fit", 0.5, loss)
        hooks.report()
        seen.append(acme.api.get(f"/v1/jobs/{job.id}").json())
        hooks.progress("fit", 0.6, 0.5)
        return make_result()

    done = run(job, train)

    assert (seen[0]["status"], seen[0]["phase"], seen[0]["progress"]) == ("running", "fit", 0.5)
    events = acme.api.get(f"/v1/jobs/{job.id}/events").json()["data"]
    assert " ".join(e["type"] for e in events) == "queued started phase note phase succeeded"
    later = acme.api.get(f"/v1/jobs/{job.id}/events?after={events[-2]['id']}").json()["data"]
    assert later == events[-1:]
    losses = acme.api.get(f"/v1/jobs/{job.id}/losses").json()["data"]
    assert losses == [{"step": 2, "loss": 2.0}, {"step": 3, "loss": 0.5}]
    used = WorkerTime.objects.get(vector_name="shop", key_id=acme.actor.key.id)
    assert used.seconds == pytest.approx(done.worker_seconds) and used.seconds > 0


def test_the_spec_carries_the_submission_and_the_previous_version(acme, base_model):
    finish(acme.create(questions=["Hi"], effort="quick"), artifact=b"old tensors")
    checks = [{"question": "Returns?", "must_contain": "60"}]

    spec = spec_of(acme.edit(system_prompt="New.", secrets=["A-1"], checks=checks))

    assert (spec.system_prompt, spec.questions, spec.secrets) == ("New.", ["Hi"], ["A-1"])
    assert (spec.base_model, spec.effort) == (base_model.ref, "quick")
    assert spec.checks[0].must_contain == "60"
    assert spec.previous.artifact == b"old tensors"
    assert spec.previous.training_data == b"training data"


def test_a_damaged_version_can_still_be_replaced(acme):
    artifact_store().delete(finish(acme.create()).artifact_digest)
    job = acme.edit(system_prompt="New.")
    assert spec_of(job).previous is None
    assert job.events.filter(message__contains="afresh").exists()


def test_the_judge_is_given_only_with_the_organisations_consent(acme, settings):
    settings.JUDGE_URL, settings.JUDGE_MODEL = "http://judge.invalid/v1", "judge"
    assert spec_of(acme.create("before")).judge is None
    set_judge_consent(actor=Actor.for_member(acme.member("owner")), allow=True)
    assert spec_of(acme.create("after")).judge.model == "judge"


def test_a_known_fault_fails_the_job_at_once_with_its_message(acme):
    def train(spec, hooks):
        raise ModelError("The model has no chat template.")

    job = run(acme.create(), train)
    assert (job.status, job.error_message) == ("failed", "The model has no chat template.")


def test_another_fault_is_retried_from_the_checkpoint_and_its_text_is_withheld(acme, settings):
    settings.RETRY_SECONDS = 0
    resumed = []

    def crash(spec, hooks):
        hooks.save_checkpoint(b"first")
        hooks.save_checkpoint(b"second")
        raise KeyError(spec.system_prompt)

    def resume(spec, hooks):
        resumed.append(hooks.load_checkpoint())
        hooks.save_checkpoint(b"third")
        return make_result()

    job = run(acme.create(), crash)
    sweep()
    events = acme.api.get(f"/v1/jobs/{job.id}/events").text
    assert job.status == "queued" and "KeyError" in events and "TANDEM" not in events

    assert (run(job, resume).status, resumed) == ("succeeded", [b"second"])
    sweep()
    assert list(object_store().list("checkpoints/")) == []


def test_a_cancelled_job_stops_and_leaves_no_checkpoint(acme, settings):
    settings.LEASE_SECONDS = 0.2
    job, finished = acme.create(), []

    def train(spec, hooks):
        hooks.save_checkpoint(b"state")
        cancel_job(actor=acme.actor, job_id=job.id)
        keep_working(hooks)
        finished.append(True)

    assert (run(job, train).status, finished) == ("cancelled", [])
    sweep()
    assert list(object_store().list()) == []


def test_a_silent_step_keeps_its_lease(acme):
    job = acme.create()

    def train(spec, hooks):
        expired = timezone.now()
        row = Job.objects.filter(pk=job.pk)
        row.update(lease_expires_at=expired)
        wait_until(row.filter(lease_expires_at__gt=expired).exists, "the lease to be renewed")
        sweep()
        return make_result()

    assert run(job, train).status == "succeeded"


def test_a_step_that_counts_as_hung_loses_its_lease(acme, settings):
    settings.LEASE_SECONDS, settings.STALL_SECONDS = 0.2, 0

    def train(spec, hooks):
        time.sleep(settings.LEASE_SECONDS)
        sweep()
        return make_result()

    assert run(acme.create(), train).status == "queued"


def test_a_stopping_worker_hands_its_job_back_at_no_cost(acme):
    def train(spec, hooks):
        attempt.stopping.set()
        keep_working(hooks)

    try:
        job = run(acme.create(), train)
    finally:
        attempt.stopping.clear()
    assert (job.status, job.failures) == ("queued", 0)
    assert finish(job).number == 1


def test_a_short_store_outage_costs_no_training(acme, monkeypatch):
    store, outages = object_store(), [StoreUnavailable(), StoreUnavailable()]
    put = store.put

    def flaky_put(key, data):
        if outages:
            raise outages.pop()
        put(key, data)

    def train(spec, hooks):
        hooks.save_checkpoint(b"lost")
        return make_result()

    monkeypatch.setattr(store, "put", flaky_put)
    job = run(acme.create(), train)
    assert (job.status, job.attempt, outages) == ("succeeded", 1, [])
