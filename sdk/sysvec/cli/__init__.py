"""The `sysvec` command."""

import io
import sys

import typer

from sysvec.cli import account, chat, jobs, push, vectors
from sysvec.cli.output import AsJson, note
from sysvec.errors import SysVecError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show variables, and so a prompt
)
for module in (push, chat, vectors, jobs, account):
    app.add_typer(module.app)


@app.callback()
def _options(context: typer.Context, as_json: AsJson = False) -> None:
    """Turn system prompts into steering vectors, and chat without the prompt.

    Set SYSVEC_API_KEY, and SYSVEC_BASE_URL unless the service is at http://127.0.0.1:8000.
    """
    if as_json:
        context.default_map = _json_defaults(context.command)


def _json_defaults(command: object) -> dict[str, object]:
    """Make `sysvec --json list` mean `sysvec list --json`."""
    below = getattr(command, "commands", {})
    return {"as_json": True} | {name: _json_defaults(each) for name, each in below.items()}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an answer may not fit the locale
    try:
        app()
    except (SysVecError, OSError) as error:
        note(f"Error: {error}")
        sys.exit(1)
