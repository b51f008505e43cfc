"""Printing. Results go to stdout, and everything else to stderr."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Item = TypeVar("Item", bound=BaseModel)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# A model's answer must not be able to move the cursor or set the clipboard.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", *, end: str = "\n") -> None:
    print(_CONTROL.sub("", text), end=end, flush=True)


def note(text: str) -> None:
    typer.echo(_CONTROL.sub("", text), err=True)


def heading(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def say_json(value: object) -> None:
    say(json.dumps(to_jsonable_python(value), indent=2))


def show(value: object, text: str, as_json: bool) -> None:
    if as_json:
        say_json(value)
    else:
        say(text)


def show_list(
    items: Iterable[Item], columns: Mapping[str, Callable[[Item], Any]], as_json: bool, empty: str
) -> None:
    items = list(items)
    if as_json:
        say_json(items)
    elif items:
        table([list(columns), *([cell(item) for cell in columns.values()] for item in items)])
    else:
        note(empty)


def table(rows: Sequence[Sequence[object]]) -> None:
    """Aligned columns with no borders and no wrapping, so that grep and awk can read them."""
    cells = [["-" if cell in (None, "") else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def when(seconds: int | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"
