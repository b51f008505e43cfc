"""Commands on vectors and their versions."""

import hashlib
from pathlib import Path
from typing import Annotated

import typer

from sysvec.cli.output import AsJson, say_json, show, show_list, when
from sysvec.cli.report import print_report
from sysvec.client import SysVec
from sysvec.errors import SysVecError
from sysvec.versions import Version

Name = Annotated[str, typer.Argument(help="NAME, NAME@3 or NAME@LABEL.")]
Newest = Annotated[int | None, typer.Argument(help="Default: the newest.")]
Override = Annotated[bool, typer.Option("--override", help="Even if it may leak. This is logged.")]

app = typer.Typer()


@app.command("list")
def list_vectors(as_json: AsJson = False) -> None:
    """List the vectors."""
    show_list(
        SysVec().vectors.list(),
        {
            "NAME": lambda vector: vector.name,
            "LIVE": lambda vector: vector.live_version,
            "LABELS": lambda vector: ",".join(f"{k}={v}" for k, v in vector.labels.items()),
            "LAST JOB": lambda vector: vector.job.status,
            "BASE MODEL": lambda vector: vector.base_model,
            "UPDATED": lambda vector: when(vector.updated_at),
        },
        as_json,
        empty="No vectors yet. Make one with: sysvec push NAME FILE",
    )


@app.command()
def versions(name: str, as_json: AsJson = False) -> None:
    """List a vector's versions."""
    show_list(
        SysVec().versions.list(name),
        {
            "VERSION": lambda version: version.number,
            "STATUS": lambda version: version.status,
            "LABELS": lambda version: ",".join(version.labels),
            "GAP CLOSED": lambda version: f"{version.report.fidelity.gap_closed:.0%}",
            "LEAK AUDIT": lambda version: "passed" if version.report.leaks.passed else "failed",
            "CREATED": lambda version: when(version.created_at),
        },
        as_json,
        empty=f"{name} has no version yet.",
    )


@app.command()
def report(name: Name, version: Newest = None, as_json: AsJson = False) -> None:
    """Show a version's fidelity and leak report. It quotes the prompt."""
    found = _find(SysVec(), name, version)
    if as_json:
        say_json(found)
    else:
        print_report(found)


@app.command()
def promote(
    name: Name, version: Newest = None, override: Override = False, as_json: AsJson = False
) -> None:
    """Make a version live."""
    client = SysVec()
    found = _find(client, name, version)
    _show_live(client.versions.promote(found.vector, found.number, override=override), as_json)


@app.command()
def rollback(name: str, override: Override = False, as_json: AsJson = False) -> None:
    """Go back to the version that the live one replaced."""
    _show_live(SysVec().versions.rollback(name, override=override), as_json)


@app.command()
def label(
    name: Name,
    label: str,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the label.")] = False,
    override: Override = False,
    as_json: AsJson = False,
) -> None:
    """Point NAME@LABEL at a version, by default the newest, and open it to chat keys."""
    client = SysVec()
    if remove:
        client.versions.remove_label(name, label)
        show({"name": label, "deleted": True}, f"Removed {name}@{label}.", as_json)
        return
    found = _find(client, name, None)
    placed = client.versions.label(found.vector, found.number, label, override=override)
    show(placed, f"{found.vector}@{label} is {found.model}.", as_json)


@app.command()
def prompt(name: Name, version: Newest = None, as_json: AsJson = False) -> None:
    """Print a prompt. The read is logged."""
    client = SysVec()
    if version is None and "@" not in name:
        submitted = client.vectors.prompt(name)
    else:
        found = _find(client, name, version)
        submitted = client.versions.prompt(found.vector, found.number)
    show(submitted, submitted.system_prompt, as_json)


@app.command()
def download(
    name: Name,
    version: Newest = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: NAME-VERSION.safetensors.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Save a version's artifact. The read is logged."""
    client = SysVec()
    found = _find(client, name, version)
    artifact = client.versions.artifact(found.vector, found.number)
    if hashlib.sha256(artifact).hexdigest() != found.artifact_digest:
        raise SysVecError("The artifact was changed on its way here. Nothing was saved.")
    path = output or Path(f"{found.vector}-{found.number}.safetensors")
    path.touch(mode=0o600)  # it carries the prompt's content
    path.write_bytes(artifact)
    saved = {"path": path, "bytes": len(artifact), "sha256": found.artifact_digest}
    show(saved, f"Saved {found.model} as {path}.", as_json)


@app.command()
def delete(
    name: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a vector with its prompts, versions and artifacts."""
    client = SysVec()
    if not yes:
        question = f"Erase {client.vectors.get(name).name} for good? (--yes skips this question)"
        typer.confirm(question, abort=True, err=True)
    client.vectors.delete(name)
    show({"name": name, "deleted": True}, f"Deleted {name}.", as_json)


def _find(client: SysVec, reference: str, number: int | None) -> Version:
    name, at, pin = reference.partition("@")
    if at and not pin:  # a script's unset variable must not mean the newest version
        raise SysVecError(f"{reference} has no number or label after the @.")
    if pin and number is not None:
        raise SysVecError(f"Name the version once: {reference} or {name} {number}.")
    if pin:
        number = int(pin) if pin.isdecimal() else client.vectors.get(name).labels.get(pin)
        if number is None:
            raise SysVecError(f"{name} has no label {pin}.")
    if number is not None:
        return client.versions.get(name, number)
    if newest := next(client.versions.list(name), None):
        return newest
    raise SysVecError(f"{name} has no version yet. See: sysvec logs {name}")


def _show_live(version: Version, as_json: bool) -> None:
    show(version.model_dump(exclude={"report"}), f"{version.model} is live.", as_json)
