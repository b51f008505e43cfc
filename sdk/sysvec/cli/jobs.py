"""Commands on training jobs."""

import re
import time
from itertools import islice
from typing import Annotated

import typer

from sysvec._modes import Sync
from sysvec.cli.output import AsJson, say, say_json, show, show_list, when
from sysvec.cli.push import finish
from sysvec.client import SysVec
from sysvec.jobs import Job, JobEvent, JobStatus

Which = Annotated[str, typer.Argument(help="A job's id, or a vector's name for its latest job.")]

_JOB_ID = re.compile(r"job_[0-9a-f]{26}")
_FOLLOW_SECONDS = 1

app = typer.Typer()


@app.command()
def jobs(
    name: Annotated[str | None, typer.Argument(help="Only this vector's jobs.")] = None,
    status: JobStatus | None = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List the newest jobs."""
    show_list(
        islice(SysVec().jobs.list(vector=name, status=status), limit),
        {
            "ID": lambda job: job.id,
            "VECTOR": lambda job: job.vector,
            "KIND": lambda job: job.kind,
            "STATUS": lambda job: job.status,
            "PROGRESS": lambda job: f"{job.progress:.0%}",
            "VERSION": lambda job: job.version,
            "CREATED": lambda job: when(job.created_at),
        },
        as_json,
        empty="No jobs.",
    )


@app.command()
def logs(
    job: Which,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a job's events."""
    found = _find(SysVec(), job)
    events: list[JobEvent] = []
    while True:
        for event in found.events(after=events[-1].id if events else None):
            events.append(event)
            if not as_json:
                say(f"{when(event.created_at)}  {event.message}")
        if not (follow and found.is_active):
            break
        time.sleep(_FOLLOW_SECONDS)
        found.reload()
    if as_json:
        say_json(events)


@app.command()
def cancel(job: Which, as_json: AsJson = False) -> None:
    """Stop a job."""
    cancelled = _find(SysVec(), job).cancel()
    show(cancelled, f"Cancelled {cancelled.id}.", as_json)


@app.command()
def retry(job: Which, as_json: AsJson = False) -> None:
    """Run a failed or cancelled job again, and wait for it as push does."""
    client = SysVec()
    finish(client, _find(client, job).retry(), as_json)


def _find(client: SysVec, reference: str) -> Job[Sync]:
    if _JOB_ID.fullmatch(reference):
        return client.jobs.get(reference)
    return client.vectors.get(reference).job
