"""A job's progress on stderr: a bar in a terminal, and a line for each phase in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

if TYPE_CHECKING:
    from sysvec.jobs import Job

_PHASES = {
    "loading": "loading the model",
    "questions": "writing questions",
    "teacher": "answering with the prompt",
    "fit": "fitting the vector",
    "report": "measuring fidelity",
    "audit": "auditing for leaks",
}


@contextmanager
def progress_bar() -> Iterator[Callable[["Job[Any]"], None]]:
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=1, left="")

    def show(job: "Job[Any]") -> None:
        description = f"{job.vector}: {_activity(job)}"
        if not console.is_interactive and description != bar.tasks[0].description:
            console.out(description, highlight=False)
        seconds = job.estimated_seconds
        left = f"about {timedelta(seconds=round(seconds))} left" if seconds else ""
        bar.update(task, description=description, completed=job.progress, left=left)

    if console.is_interactive:
        with bar:
            yield show
    else:
        yield show


def _activity(job: "Job[Any]") -> str:
    if job.status == "queued" and job.queue_position:
        return f"number {job.queue_position} in the queue"
    if job.status == "running" and job.phase:
        return _PHASES.get(job.phase, job.phase)
    return job.status
