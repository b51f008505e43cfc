"""Two training workers share many tenants' jobs: none lost, none doubled, none starved.

One tenant sends half of the jobs before the others send any. Needs PostgreSQL, Valkey or Redis,
and SeaweedFS on the PATH.
"""

import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import typer

from benchmarks.tables import heading, row
from tests.support.servers import S3, Broker, Postgres
from tests.support.service import PROMPT, Production

# A job waits for one of each other tenant's, and may arrive just after its round has begun.
MOST_OVERTAKES = 2


class Run(NamedTuple):
    tenant: str
    created_at: datetime
    started_at: datetime
    worker: str
    attempts: int
    status: str
    versions: int


@dataclass(frozen=True)
class Outcome:
    lost: int
    doubled: int
    overtakes: int
    jobs_by_worker: list[int]
    seconds: float

    @property
    def holds(self) -> bool:
        shared = len(self.jobs_by_worker) == 2
        return shared and not self.lost and not self.doubled and self.overtakes <= MOST_OVERTAKES


def share_jobs(service: Production, *, jobs: int, tenants: int) -> Outcome:
    greedy, *modest = service.tenants(*(f"tenant-{number}" for number in range(tenants)))
    senders = [greedy] * (jobs // 2) + [modest[n % len(modest)] for n in range(jobs - jobs // 2)]
    started = time.monotonic()
    sent = [
        (sender, sender.submit(f"job-{number}", f"{PROMPT} This is branch {number}."))
        for number, sender in enumerate(senders)
    ]
    for sender, job_id in sent:
        sender.finished(job_id, timeout=30 * jobs + 60)
    seconds = time.monotonic() - started

    query = """
        SELECT organisation_id, created_at, started_at, worker, attempt, status,
            (SELECT count(*) FROM vectors_version WHERE vector_id = job.vector_id)
        FROM jobs_job AS job WHERE id = ANY(%s) ORDER BY started_at
    """
    runs = [Run(*fields) for fields in service.sql(query, [job_id for _, job_id in sent])]
    return Outcome(
        lost=jobs - sum(run.status == "succeeded" and run.versions > 0 for run in runs),
        doubled=sum(run.attempts > 1 or run.versions > 1 for run in runs),
        overtakes=most_overtakes(runs),
        jobs_by_worker=list(Counter(run.worker for run in runs).values()),
        seconds=seconds,
    )


def most_overtakes(runs: list[Run]) -> int:
    """The most jobs that one tenant began while another tenant's next job was waiting."""
    worst = 0
    for place, run in enumerate(runs):
        passed: Counter[str] = Counter()
        for earlier in reversed(runs[:place]):
            if earlier.tenant == run.tenant or earlier.started_at < run.created_at:
                break
            passed[earlier.tenant] += 1
        worst = max([worst, *passed.values()])
    return worst


def main(jobs: int = 200, tenants: int = 20) -> None:
    from tests.support.tiny_model import build_tiny_model

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Broker() as broker,
        S3() as s3,
        Production(
            folder,
            build_tiny_model(Path(folder) / "model").id,
            postgres=postgres,
            broker=broker,
            s3=s3,
            training_workers=2,
            work_scale=0.01,
            environment={"OMP_NUM_THREADS": "1"},
        ) as service,
    ):
        outcome = share_jobs(service, jobs=jobs, tenants=tenants)
    by_worker = " and ".join(map(str, outcome.jobs_by_worker))
    heading("Jobs", "Tenants", "Lost", "Doubled", "Most overtakes", "By worker", "Seconds")
    row(jobs, tenants, outcome.lost, outcome.doubled, outcome.overtakes, by_worker, outcome.seconds)
    raise typer.Exit(0 if outcome.holds else 1)


if __name__ == "__main__":
    typer.run(main)
