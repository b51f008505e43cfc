"""Whatever breaks, an accepted job ends once, with one version and a whole artifact."""

import hashlib
import json
import signal

import pytest
import redis

from gpu_worker.store import ArtifactStore, Cipher
from tests.support.servers import wait_until


@pytest.fixture(autouse=True)
def healthy(production):
    production.wait_until_ready()
    production.wait_for_training_workers()


def wait_for_checkpoint(production, job_id):
    query = "SELECT 1 FROM jobs_job WHERE id = %s AND checkpoint_key <> ''"
    wait_until(lambda: production.sql(query, job_id), "the middle of training")


def worker_of(production, job_id):
    [(worker,)] = production.sql("SELECT worker FROM jobs_job WHERE id = %s", job_id)
    return production.training_workers()[worker]


def events(production, job_id):
    query = "SELECT type FROM jobs_jobevent WHERE job_id = %s ORDER BY id"
    return [kind for (kind,) in production.sql(query, job_id)]


def assert_ended_once(production, tenant, name, job_id):
    job = tenant.finished(job_id)
    assert (job["status"], job["version"]) == ("succeeded", 1), job
    history = events(production, job_id)
    assert [kind for kind in history if kind in ("succeeded", "failed", "cancelled")] == [
        history[-1]
    ]
    assert len(tenant.call("GET", f"/v1/vectors/{name}/versions")["data"]) == 1
    assert tenant.ask(f"{name}@1").model == f"{name}@1"
    assert_store_matches_database(production)


def assert_store_matches_database(production):
    loose = {key for (key,) in production.sql("SELECT key FROM vectors_looseobject")}
    objects = production.stored_objects()
    versions = production.sql("SELECT artifact_digest, training_data_key FROM vectors_version")
    artifacts = Cipher([production.environment["SYSVEC_ARTIFACT_KEYS"]])
    prompts = Cipher([production.environment["SYSVEC_PROMPT_KEYS"]])
    for digest, data_key in versions:
        artifact = artifacts.decrypt(objects[ArtifactStore.PREFIX + digest])
        assert hashlib.sha256(artifact).hexdigest() == digest
        assert prompts.decrypt(objects[data_key])
    wanted = {key for digest, data in versions for key in (ArtifactStore.PREFIX + digest, data)}
    assert objects.keys() - wanted <= loose, "nothing will ever delete these"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda each: each.name)
def test_a_worker_ends_in_the_middle_of_training(production, acme, number):
    name = number.name.lower()
    job_id = acme.submit(name)
    wait_for_checkpoint(production, job_id)
    victim = worker_of(production, job_id)

    code = production.stop(victim, number)
    production.spawn(victim, "training-worker")

    assert_ended_once(production, acme, name, job_id)
    assert events(production, job_id).count("started") == 2
    assert "Resuming from a checkpoint" in acme.get(f"/v1/jobs/{job_id}/events").text
    [(failures,)] = production.sql("SELECT failures FROM jobs_job WHERE id = %s", job_id)
    assert (code, failures) == ((0, 0) if number == signal.SIGTERM else (-number, 1))


def test_a_paused_worker_wakes_after_its_lease_has_passed(production, acme):
    job_id = acme.submit("paused")
    wait_for_checkpoint(production, job_id)
    sleeper = worker_of(production, job_id)

    production.processes[sleeper].send_signal(signal.SIGSTOP)
    try:
        acme.finished(job_id)
        history = events(production, job_id)
    finally:
        production.processes[sleeper].send_signal(signal.SIGCONT)
    wait_until(lambda: f"{job_id} was cancelled or taken" in production.output(sleeper), "waking")

    assert worker_of(production, job_id) != sleeper
    assert events(production, job_id) == history
    assert_ended_once(production, acme, "paused", job_id)


def test_the_broker_is_wiped(production, acme, broker):
    running = acme.submit("before-wipe")
    wait_for_checkpoint(production, running)

    broker.stop()
    try:
        unannounced = acme.submit("during-wipe")
        wait_until(lambda: not production.get("/readyz").json()["checks"]["broker"], "/readyz")
    finally:
        broker.start()  # empty, since it keeps nothing on disk

    for job_id in (running, unannounced):
        acme.finished(job_id)
    assert_ended_once(production, acme, "before-wipe", running)
    assert_ended_once(production, acme, "during-wipe", unannounced)


def test_a_message_is_delivered_twice(production, acme):
    client = redis.Redis.from_url(production.environment["SYSVEC_BROKER_URL"])
    orphans = set(client.hkeys("unacked"))  # a worker that was killed leaves its message here
    job_id = acme.submit("twice")
    wait_for_checkpoint(production, job_id)
    # What the transport does when a running task's visibility timeout passes.
    message, _exchange, queue = json.loads(client.hvals("unacked")[0])

    client.lpush(queue, json.dumps(message))
    acme.finished(job_id)
    client.lpush(queue, json.dumps(message))
    wait_until(
        lambda: not client.llen(queue) and set(client.hkeys("unacked")) <= orphans,
        "both deliveries",
    )

    assert events(production, job_id).count("started") == 1
    assert_ended_once(production, acme, "twice", job_id)


def test_s3_stops_during_an_upload(production, acme, s3):
    def upload_began(prefix):
        # A key enters the ledger before its upload, and cannot leave while the store is down.
        query = "SELECT 1 FROM vectors_looseobject WHERE key LIKE %s AND noted_at > %s"
        return production.sql(query, f"{prefix}%", began)

    [(began,)] = production.sql("SELECT now()")
    s3.process.send_signal(signal.SIGSTOP)  # so that an upload is under way when it dies
    try:
        job_id = acme.submit("no-store", "You are Sam, who sells stamps. A stamp costs one euro.")
        wait_until(lambda: upload_began(""), "an upload")
        s3.stop()
        wait_until(lambda: upload_began(ArtifactStore.PREFIX), "the artifact's upload")
        assert acme.call("GET", "/v1/vectors/no-store/versions")["data"] == []
    finally:
        s3.stop()
        s3.start()

    assert_ended_once(production, acme, "no-store", job_id)


def test_postgres_restarts(production, acme, postgres):
    job_id = acme.submit("no-database")
    wait_for_checkpoint(production, job_id)

    postgres.stop()
    try:
        assert production.get("/healthz").status_code == 200
        wait_until(lambda: production.get("/readyz").status_code == 503, "/readyz to notice")
    finally:
        postgres.start()

    production.wait_until_ready()
    assert_ended_once(production, acme, "no-database", job_id)
