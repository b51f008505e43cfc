"""`sysvec push`: deploy a prompt file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from sysvec.cli.output import AsJson, note, say_json, show
from sysvec.client import SysVec
from sysvec.errors import JobError, SysVecError
from sysvec.files import FileError, read_checks, read_prompt, read_questions
from sysvec.jobs import Job
from sysvec.vectors import Effort, Method
from sysvec.versions import Version

T = TypeVar("T")

EXIT_HELD = 3

app = typer.Typer()


@app.command()
def push(
    name: str,
    file: Annotated[Path, typer.Argument(help="The system prompt, or - for standard input.")],
    effort: Annotated[Effort | None, typer.Option(help="How long to train.")] = None,
    method: Annotated[Method | None, typer.Option(help="dpo is the paper's method.")] = None,
    base_model: Annotated[str | None, typer.Option(help="See `sysvec models`.")] = None,
    questions: Annotated[
        Path | None, typer.Option(help="Questions to train on: JSON Lines, CSV or plain lines.")
    ] = None,
    checks: Annotated[
        Path | None, typer.Option(help="Tests that a version must pass: JSON Lines or CSV.")
    ] = None,
    secret: Annotated[
        list[str] | None, typer.Option(help="A value that must never be learned. Repeatable.")
    ] = None,
    promote: Annotated[bool, typer.Option(help="Go live if the version passes.")] = True,
    wait: Annotated[bool, typer.Option(help="Wait for the job to end.")] = True,
    as_json: AsJson = False,
) -> None:
    """Create a vector, refit it or do nothing, as needed.

    Exits with 3 if the version is held, and 1 on failure. An omitted option keeps its last value.
    """
    prompt = _read(file, lambda data, _: read_prompt(data))
    client = SysVec()
    pushed = client.vectors.push(
        name,
        prompt,
        effort=effort,
        method=method,
        base_model=base_model,
        questions=_read(questions, read_questions) if questions else None,
        checks=_read(checks, read_checks) if checks else None,
        secrets=secret or None,
        promote=promote,
    )
    for warning in pushed.warnings:
        note(f"Warning: {warning.message}")
    if not pushed.changed:
        note(f"{name} is unchanged.")
    if wait:
        finish(client, pushed.job, as_json, changed=pushed.changed, warnings=pushed.warnings)
    else:
        show(pushed, f"The job {pushed.job.id} is {pushed.job.status}.", as_json)


def finish(client: SysVec, job: Job[Any], as_json: bool, **details: object) -> None:
    """Wait for a job, say what came of it, and exit accordingly."""
    result = {"name": job.vector, **details, "job": job}
    try:
        job.wait(progress=job.is_active)
    except KeyboardInterrupt:
        note(f"The job carries on. To stop it: sysvec cancel {job.vector}")
        raise
    except JobError:
        if as_json:
            say_json(result | {"version": None})
        raise
    assert job.version is not None
    version = client.versions.get(job.vector, job.version)
    # The report quotes the prompt, and a CI log is no place for that.
    show(result | {"version": version.model_dump(exclude={"report"})}, _verdict(version), as_json)
    if version.status == "held":
        raise typer.Exit(EXIT_HELD)


def _verdict(version: Version) -> str:
    if version.status == "live":
        return f"{version.model} is live."
    promote = f"sysvec promote {version.vector} {version.number}"
    if version.status == "ready":
        return f"{version.model} is ready, but not live. To make it live: {promote}"
    lines = [
        f"{version.model} is held:",
        *(f"  {reason.message}" for reason in version.hold_reasons),
        f"To see why: sysvec report {version.model}",
        f"To make it live even so: {promote}{' --override' if version.needs_override else ''}",
    ]
    return "\n".join(lines)


def _read(path: Path, reader: Callable[[bytes, str], T]) -> T:
    try:
        data = typer.get_binary_stream("stdin").read() if path == Path("-") else path.read_bytes()
        return reader(data, path.name)
    except OSError as error:
        raise SysVecError(f"Cannot read {path}: {error.strerror}.") from None
    except FileError as error:
        raise SysVecError(f"Cannot read {path}: {error}") from None
