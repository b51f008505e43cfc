"""The `sysvec-server` command.

Each command imports what it needs as it runs: an inference image has no Django, a web image has
no torch, and no process should wait for another's libraries.
"""

import os
import warnings
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gpu_worker.protocol.errors import WorkerError
from sysvec_platform.cli.setup import (
    LOOPBACK,
    address_for_links,
    bind,
    explained_errors,
    lock_data_folder,
    raise_open_file_limit,
    require_extra,
    setup_django,
)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_PRODUCTION = "Production (configured by SYSVEC_* variables)"
_PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}

app = typer.Typer(
    help="Run SysVec: compile system prompts into steering vectors, and serve them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Data = Annotated[
    Path | None,
    Option(file_okay=False, envvar="SYSVEC_DATA_DIR", help="The embedded service's folder."),
]
Org = Annotated[str, Option(help="The organisation, which is created if needed.")]
PublicUrl = Annotated[
    str | None,
    Option(help="Where people reach the service. Default: SYSVEC_PUBLIC_URL, or that of `up`."),
]
Port = Annotated[int, Option(min=1, max=65535)]
WorkScale = Annotated[
    float | None, Option(min=0.001, help="Multiplies each effort's questions, steps and audit.")
]


class Scope(StrEnum):
    MANAGE = "manage"
    CHAT = "chat"


@app.command()
def up(
    data: Annotated[
        Path, Option(file_okay=False, envvar="SYSVEC_DATA_DIR", help="Where everything is kept.")
    ] = Path("sysvec-data"),
    port: Port = 8000,
    model: Annotated[
        str | None,
        Option(help=f"A hub id or a folder. Default: the last one used, else {DEFAULT_MODEL}."),
    ] = None,
    work_scale: WorkScale = None,
) -> None:
    """Run the API, the dashboard and both workers on this machine, until Ctrl-C or SIGTERM."""
    require_extra("all", "django", "torch")
    if os.environ.get("SYSVEC_DATABASE_URL"):
        # It would migrate that database, and retire every base model but its own.
        raise SystemExit("`up` keeps its own database in --data. Unset SYSVEC_DATABASE_URL.")
    listener = bind(LOOPBACK, port)
    lock = lock_data_folder(data.expanduser())
    os.environ.setdefault("SYSVEC_LOG_FORMAT", "text")
    os.environ.setdefault("SYSVEC_LOG_LEVEL", "warning")
    setup_django(data)
    from sysvec_platform.cli.embedded import run_embedded

    with explained_errors():
        run_embedded(listener, lock, model_id=model, work_scale=work_scale)


@app.command()
def create_key(
    org: Org,
    scope: Annotated[Scope, Option(help="A chat key can only chat.")],
    data: Data = None,
    name: Annotated[str, Option(help="Shown in the list of keys.")] = "From the command line",
) -> None:
    """Print a new API key."""
    setup_django(data)
    from apps.accounts import keys
    from apps.accounts.actors import Actor
    from apps.accounts.organisations import ensure_organisation
    from apps.common.inputs import parse

    with explained_errors():
        new_key = parse(keys.NewKey, {"name": name, "scope": scope.value})
        actor = Actor.system(ensure_organisation(name=org), "operator")
        print(keys.create_key(actor=actor, data=new_key)[1])


@app.command()
def invite(
    org: Org,
    email: Annotated[str, Option()],
    url: PublicUrl = None,
    operator: Annotated[
        bool, Option("--operator", help="Also grant the admin. This resets their password.")
    ] = False,
    data: Data = None,
) -> None:
    """Print a link that lets someone into the dashboard as an organisation's owner."""
    setup_django(data)
    from apps.dashboard.access import invitation_link

    url = address_for_links(url)
    with explained_errors():
        print(invitation_link(url, organisation_name=org, email=email, operator=operator))


@app.command()
def reset_password(
    email: Annotated[str, Option()], url: PublicUrl = None, data: Data = None
) -> None:
    """End a user's password and sessions, and print a link with which they choose a new one."""
    setup_django(data)
    from apps.dashboard.access import recovery_link

    with explained_errors():
        print(recovery_link(address_for_links(url), email=email))


@app.command(context_settings=_PASS_THROUGH)
def manage(context: typer.Context, data: Data = None) -> None:
    """Run a management command. `manage help` lists them."""
    setup_django(data)
    from django.core.management import execute_from_command_line

    execute_from_command_line(["sysvec-server manage", *context.args])


@app.command(context_settings=_PASS_THROUGH)
def calibrate(context: typer.Context) -> None:
    """Find the paper's layer and alpha for a new base model."""
    require_extra("inference", "torch")
    from gpu_worker.training import calibration

    _delegate(calibration.main, context)


@app.command(rich_help_panel=_PRODUCTION)
def migrate() -> None:
    """Bring the database up to date."""
    setup_django()
    from django.core.management import call_command

    with explained_errors():
        call_command("migrate", skip_checks=True)


@app.command(rich_help_panel=_PRODUCTION)
def web(host: str = LOOPBACK, port: Port = 8000) -> None:
    """Serve the API, the chat gateway and the dashboard."""
    setup_django()
    from sysvec_platform.cli.serving import WebServer

    WebServer().run([bind(host, port)])


@app.command(rich_help_panel=_PRODUCTION)
def scheduler() -> None:
    """Requeue lost jobs, finish erasures and send webhooks."""
    setup_django()
    from sysvec_platform.cli.scheduler import run_scheduler

    run_scheduler()


@app.command(rich_help_panel=_PRODUCTION)
def training_worker(
    model: Annotated[
        str | None, Option(help="A base model of the catalogue. Default: the default one.")
    ] = None,
) -> None:
    """Train vectors, one job at a time. Start one for each GPU."""
    require_extra("training", "django", "torch")
    setup_django()
    from apps.vectors.catalogue import get_base_model
    from apps.workflows.tasks import run_worker

    with explained_errors():
        entry = get_base_model(model)
    # Celery warns root about pickled messages, which this worker does not accept.
    warnings.filterwarnings("ignore", module="celery.platforms")
    raise typer.Exit(run_worker(entry))


@app.command(rich_help_panel=_PRODUCTION, context_settings=_PASS_THROUGH)
def inference_worker(context: typer.Context) -> None:
    """Serve one base model and its vectors to the gateway."""
    require_extra("inference", "torch")
    from gpu_worker.serving.cli import serve

    _delegate(serve, context)


def _delegate(command: Callable[..., None], context: typer.Context) -> None:
    inner = typer.Typer(add_completion=False)
    inner.command()(command)
    typer.main.get_command(inner)(context.args, prog_name=context.command_path)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    raise_open_file_limit()
    try:
        app(prog_name="sysvec-server")
    except WorkerError as error:
        raise SystemExit(str(error)) from None
