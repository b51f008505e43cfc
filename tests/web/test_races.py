"""Requests and workers that act at the same moment, each on its own database connection."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connection

from apps.jobs.models import Job
from apps.jobs.states import LeaseLost
from apps.vectors.models import Vector
from apps.vectors.storage import object_store
from apps.workflows.outcomes import begin_job, complete_job
from apps.workflows.sweeper import sweep
from tests.support.tenants import ApiClient, claim, finish, make_result

pytestmark = pytest.mark.django_db(transaction=True)


def together(*actions):
    barrier = threading.Barrier(len(actions))

    def run(action):
        barrier.wait()
        try:
            return action()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))


def request(tenant, method, path, body=None, **headers):
    return lambda: ApiClient(tenant.key).send(method, path, body, headers=headers).status_code


def create(tenant, name, **headers):
    return request(tenant, "POST", "/v1/vectors", {"name": name, "system_prompt": "Hi"}, **headers)


def test_one_of_several_creations_of_a_name_succeeds(acme):
    assert sorted(together(*[create(acme, "shop")] * 4)) == [202, 409, 409, 409]


def test_repeats_of_one_request_all_get_its_reply(acme):
    assert together(*[create(acme, "shop", idempotency_key="one")] * 4) == [202] * 4
    assert Job.objects.count() == 1


def test_a_quota_holds_under_simultaneous_requests(acme):
    acme.organisation.max_vectors = 2
    acme.organisation.save()
    assert sorted(together(*(create(acme, f"v{n}") for n in range(4)))) == [202, 202, 429, 429]


def test_one_of_several_editors_with_the_same_etag_wins(acme):
    etag = acme.create().vector.etag
    edits = [
        request(acme, "PATCH", "/v1/vectors/shop", {"system_prompt": f"Edit {n}"}, if_match=etag)
        for n in range(4)
    ]
    assert sorted(together(*edits)) == [202, 412, 412, 412]
    assert Job.objects.filter(status="queued").count() == 1


def test_no_job_is_claimed_twice(acme, base_model):
    jobs = [acme.create(f"v{number}") for number in range(3)]
    claims = together(*[lambda: begin_job(base_model_id=base_model.id, worker="test")] * 5)
    assert sorted(job.id for job in claims if job) == [job.id for job in jobs]


@pytest.mark.parametrize("rival", ["edit", "cancel", "delete"])
def test_a_job_that_finishes_as_its_owner_acts_ends_once(acme, rival):
    finish(acme.create())
    job = claim(acme.edit(system_prompt="Two."))
    action = {
        "edit": request(acme, "PATCH", "/v1/vectors/shop", {"system_prompt": "Three."}),
        "cancel": request(acme, "POST", f"/v1/jobs/{job.id}/cancel"),
        "delete": request(acme, "DELETE", "/v1/vectors/shop"),
    }[rival]

    def complete():
        with suppress(LeaseLost):
            complete_job(claimed=job, result=make_result())

    status, *_ = together(action, complete, sweep)
    sweep()

    assert status < 500
    vector = Vector.objects.first()
    versions = vector.versions.count() if vector else 0
    assert len(list(object_store().list())) == 2 * versions
    if rival != "delete":
        job.refresh_from_db()
        assert (job.status, versions) in [("succeeded", 2), ("cancelled", 1)]
        assert job.events.filter(type__in=["succeeded", "cancelled"]).count() == 1
