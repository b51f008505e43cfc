"""Fills one organisation with history, writing rows directly because the services would be slow."""

from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from apps.accounts.models import AuditEntry
from apps.jobs.models import Job, Status
from apps.vectors.models import Findings, Recipe, Vector, Version
from tests.dashboard.routes import full_report
from tests.support.tenants import PROMPT, Tenant, finish

JOBS_A_VECTOR = 10
USAGE_DAYS = 100  # each vector has one usage record for each day
QUEUED_ONE_IN = 50
_VECTORS_AT_ONCE = 500


def add_versions(tenant: Tenant, name: str, count: int) -> None:
    """Give a vector more versions, with reports of a real size."""
    report = full_report("An answer of the usual length, or a question to go with it. " * 3)
    report.fidelity.facts *= 30
    report.fidelity.samples *= 8
    report.leaks.attacks *= 14
    for _ in range(count):
        edit = tenant.edit(name, system_prompt=f"{PROMPT * 20} Edited at {timezone.now()}.")
        finish(edit, report=report)


def add_vectors(tenant: Tenant, numbers: range) -> None:
    for start in range(0, len(numbers), _VECTORS_AT_ONCE):
        _add_batch(tenant, numbers[start : start + _VECTORS_AT_ONCE])
    _write_usage(tenant)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # as autovacuum would have by now


@transaction.atomic
def _add_batch(tenant: Tenant, numbers: range) -> None:
    organisation, key = tenant.organisation, tenant.actor.key
    settings: dict[str, Any] = dict(Vector.objects.values("base_model_id", "method", "effort")[0])
    vectors = [
        Vector(organisation=organisation, name=f"app-{n}", job_count=JOBS_A_VECTOR, **settings)
        for n in numbers
    ]
    for vector in vectors:
        vector.recipe = Recipe(
            vector=vector, system_prompt=PROMPT, questions=[], secrets=[], checks=[]
        )
    Recipe.objects.bulk_create([vector.recipe for vector in vectors])
    versions = Version.objects.bulk_create(
        Version(vector=vector, number=1, recipe=vector.recipe, released=True, **settings)
        for vector in vectors
    )
    report = full_report().model_dump()
    Findings.objects.bulk_create(Findings(version=v, report=report, withheld=[]) for v in versions)

    jobs = []
    for n, vector, version in zip(numbers, vectors, versions, strict=True):
        vector.live_version = version
        last = Status.QUEUED if n % QUEUED_ONE_IN == 0 else Status.FAILED
        statuses = [Status.SUCCEEDED, *[Status.CANCELLED] * (JOBS_A_VECTOR - 2), last]
        jobs += [
            Job(
                organisation=organisation,
                vector=vector,
                number=number,
                recipe=vector.recipe,
                kind="train",
                promote=True,
                status=status,
                version=version if status == Status.SUCCEEDED else None,
                finished_at=None if status == Status.QUEUED else timezone.now(),
                turn=n,
                **settings,
            )
            for number, status in enumerate(statuses, 1)
        ]
    Vector.objects.bulk_create(vectors)
    Job.objects.bulk_create(jobs)
    AuditEntry.objects.bulk_create(
        AuditEntry(
            organisation=organisation, actor=key.id, action="vector.edited", target=job.vector.name
        )
        for job in jobs
    )


@transaction.atomic
def _write_usage(tenant: Tenant) -> None:
    cursor, key_id = connection.cursor(), tenant.actor.key.id
    place, counts = "organisation_id, day, key_id", "requests, prompt_tokens, completion_tokens"
    for table in ("chat_usage", "chat_keyusage", "jobs_workertime"):
        cursor.execute(f"DELETE FROM {table}")
    for age in range(USAGE_DAYS):
        day = timezone.localdate() - timedelta(days=age)
        cursor.execute(
            f"INSERT INTO chat_usage ({place}, vector_name, {counts})"
            " SELECT organisation_id, %s, %s, name, 10, 2000, 900 FROM vectors_vector",
            [day, key_id],
        )
        # A tenth of the vectors train each day, which makes one record for each job.
        cursor.execute(
            f"INSERT INTO jobs_workertime ({place}, vector_name, seconds)"
            " SELECT organisation_id, %s, %s, name, 120 FROM vectors_vector WHERE name LIKE %s",
            [day, key_id, f"%{age % 10}"],
        )
    cursor.execute(
        f"INSERT INTO chat_keyusage ({place}, {counts}) SELECT {place}, SUM(requests),"
        f" SUM(prompt_tokens), SUM(completion_tokens) FROM chat_usage GROUP BY {place}"
    )
