import random
from collections import Counter

import pytest
from django.utils import timezone

from apps.jobs import queue
from apps.jobs.models import Job, TypicalDuration, Worker
from apps.jobs.states import LeaseLost
from apps.workflows.outcomes import begin_job, complete_job, fail_attempt
from apps.workflows.sweeper import forget_workers, sweep
from tests.support.tenants import (
    Tenant,
    add_base_model,
    claim,
    finish,
    make_result,
    write_model_files,
)


def begin(entry):
    return begin_job(base_model_id=entry.id, worker="test")


def shown(tenant, job):
    return tenant.api.get(f"/v1/jobs/{job.id}").json()


def expire(job):
    Job.objects.filter(pk=job.pk).update(lease_expires_at=timezone.now())
    sweep()
    job.refresh_from_db()


def test_one_tenants_many_jobs_do_not_starve_anothers_one(acme, outsider, base_model):
    for number in range(20):
        acme.create(f"v{number}")
    begin(base_model)
    late = outsider.create()

    assert shown(outsider, late)["queue_position"] == 2
    assert [begin(base_model).vector.name for _ in range(3)] == ["v1", "shop", "v2"]


@pytest.mark.parametrize("seed", range(3))
def test_no_tenant_gets_more_than_two_jobs_in_while_another_waits(base_model, seed):
    dice = random.Random(seed)
    tenants = [Tenant(f"t{number}") for number in range(3)]
    waiting, passed_by, running = Counter(), {}, None
    for step in range(60):
        if dice.random() < 0.6:
            tenant = dice.choices(tenants, weights=[6, 1, 1])[0]
            waiting[tenant.create(f"v{step}").organisation_id] += 1
            passed_by.setdefault(tenant.organisation.id, Counter())
        elif running:
            fail_attempt(claimed=running, code="test", message="Over.", retry=False)
            running = None
        if not running and (running := begin(base_model)):
            waiting[running.organisation_id] -= 1
            passed_by[running.organisation_id].clear()
            for other in +waiting:
                passed_by[other][running.organisation_id] += other != running.organisation_id
                assert max(passed_by[other].values()) <= 2


def test_each_base_model_has_its_own_queue(acme, base_model, tmp_path):
    other = add_base_model(write_model_files(tmp_path / "other"))
    acme.create("first")
    job = acme.create("second", base_model=other.model_id)

    assert other.queue != base_model.queue
    assert shown(acme, job)["queue_position"] == 1
    assert (begin(other), begin(other)) == (job, None)


def test_the_estimate_counts_the_work_ahead_and_the_workers(acme, base_model):
    finish(acme.create("measured"))
    TypicalDuration.objects.update(seconds=100)
    jobs = [acme.create(f"v{number}") for number in range(3)]
    Job.objects.filter(pk=claim(jobs[0]).pk).update(progress=0.6)

    def estimates():
        return [shown(acme, job)["estimated_seconds"] for job in jobs]

    assert estimates() == [None, None, None]
    Worker.objects.create(name="one", base_model=base_model)
    assert estimates() == [40, 140, 240]
    Worker.objects.create(name="two", base_model=base_model)
    assert estimates() == [40, 100, 170]


def test_a_worker_that_wakes_after_its_lease_cannot_finish_the_job(acme, base_model, settings):
    settings.RETRY_SECONDS = 0
    job = acme.create()
    paused = begin(base_model)
    expire(job)
    successor = begin(base_model)

    with pytest.raises(LeaseLost):
        complete_job(claimed=paused, result=make_result(b"late"))
    version = complete_job(claimed=successor, result=make_result(b"on time"))
    with pytest.raises(LeaseLost):
        complete_job(claimed=successor, result=make_result(b"twice"))
    assert list(job.vector.versions.all()) == [version]


def test_retries_back_off_and_are_capped(acme, base_model):
    job, delays = acme.create(), []
    while job.is_active:
        Job.objects.update(run_after=timezone.now())
        expire(begin(base_model))
        job.refresh_from_db()
        delays.append(round((job.run_after - timezone.now()).total_seconds(), -1))
        assert begin(base_model) is None

    assert delays == [10, 20, 40, 0]
    assert (job.status, job.error_code, job.attempt) == ("failed", "worker_lost", 4)


def test_a_lease_that_holds_is_left_alone_unless_every_worker_is_known_dead(acme):
    job = claim(acme.create())
    sweep()
    assert shown(acme, job)["status"] == "running"
    forget_workers()
    assert shown(acme, job)["status"] == "queued"


def test_the_sweeper_wakes_only_idle_workers_that_have_a_job_waiting(acme, base_model, monkeypatch):
    woken = []
    monkeypatch.setattr(queue, "wake_worker", woken.append)
    for name in ("test", "idle", "also idle"):
        Worker.objects.create(name=name, base_model=base_model)
    claim(acme.create("running"))
    sweep()
    assert woken == []

    acme.create("waiting")
    sweep()
    assert woken == [base_model]


def test_a_job_is_accepted_while_the_broker_is_down(
    acme, monkeypatch, django_capture_on_commit_callbacks
):
    def refuse(*args, **options):
        raise ConnectionRefusedError

    monkeypatch.setattr(queue.app, "send_task", refuse)
    with django_capture_on_commit_callbacks(execute=True) as callbacks:
        job = acme.create()
    assert callbacks and shown(acme, job)["status"] == "queued"


def test_a_failed_job_says_why_and_can_be_retried_once(acme):
    job = claim(acme.create(secrets=["TANDEM"], promote=False))
    assert acme.api.post(f"/v1/jobs/{job.id}/retry").status_code == 409
    fail_attempt(claimed=job, code="training_failed", message="No memory.", retry=False)
    assert shown(acme, job)["error"] == {"code": "training_failed", "message": "No memory."}

    retried = acme.api.post(f"/v1/jobs/{job.id}/retry")
    assert retried.status_code == 202
    assert acme.api.post(f"/v1/jobs/{job.id}/retry").json()["error"]["code"] == "superseded"
    version = finish(Job.objects.get(pk=retried.json()["id"]))
    assert (version.recipe_id, version.status) == (job.recipe_id, "ready")
    assert shown(acme, job)["status"] == "failed"


def test_cancelling_is_immediate_and_repeatable_but_cannot_undo_a_finished_job(acme, base_model):
    job = acme.create()
    for _ in range(2):
        assert acme.api.post(f"/v1/jobs/{job.id}/cancel").json()["status"] == "cancelled"
    assert begin(base_model) is None

    done = finish(acme.create("done")).job
    assert acme.api.post(f"/v1/jobs/{done.id}/cancel").status_code == 409
    for query in ("status=succeeded", "vector=done"):
        assert [job["id"] for job in acme.api.get(f"/v1/jobs?{query}").json()["data"]] == [done.id]
