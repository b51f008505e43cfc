"""Reading prompt, question and check files as people really save them.

The server's dashboard links to this file, so it imports only the standard library.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

# A record is a row's or an object's values by column name, with its place, such as "Line 3".
_Record = tuple[str, dict[str, Any]]

_QUESTION_COLUMNS = ("question", "questions")
_CONDITION_COLUMNS = ("must_contain", "must_not_contain")
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


class FileError(ValueError):
    """A file cannot be read. The message names the cause."""


def read_prompt(data: bytes) -> str:
    """The prompt in a UTF-8 file, with Unix line ends and no blank space around it."""
    if prompt := _text(data).strip():
        return prompt
    raise FileError("The file is empty.")


def read_questions(data: bytes, filename: str) -> list[str]:
    """The questions in a JSON Lines, JSON, CSV or TSV file; any other name means one a line."""
    return [_question(place, record) for place, record in _records(data, filename)]


def read_checks(data: bytes, filename: str) -> list[dict[str, str]]:
    """Questions as in `read_questions`, each with `must_contain`, `must_not_contain` or both."""
    checks = []
    for place, record in _records(data, filename):
        conditions = {
            name: value for name in _CONDITION_COLUMNS if (value := _value(place, record, name))
        }
        if not conditions:
            raise FileError(f"{place} has neither `must_contain` nor `must_not_contain`.")
        checks.append({"question": _question(place, record), **conditions})
    return checks


def _text(data: bytes) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise FileError(f"Line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise FileError("The file holds NUL bytes, so it is not plain text. Save it as UTF-8.")
    return text


def _records(data: bytes, filename: str) -> list[_Record]:
    readers = {
        ".jsonl": _json_records,
        ".ndjson": _json_records,
        ".json": _json_records,
        ".csv": _table_records,
        ".tsv": _table_records,
    }
    read = readers.get(PurePath(filename).suffix.lower(), _line_records)
    if records := list(read(_text(data))):
        return records
    raise FileError("The file holds no questions.")


def _line_records(text: str) -> Iterator[_Record]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip() and _column(line) != "question":
            yield f"Line {number}", {"question": line}


def _json_records(text: str) -> Iterator[_Record]:
    """Each value in the text, or each item of a value that is a list."""
    decoder, next_value = json.JSONDecoder(), re.compile(r"\S")
    line, start, end = 1, 0, 0
    while found := next_value.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise FileError(f"Line {error.lineno} is not valid JSON: {error.msg}.") from None
        except (RecursionError, ValueError):
            raise FileError(f"Line {line} holds JSON that is too deep or too large.") from None
        if isinstance(value, list):
            for number, item in enumerate(value, start=1):
                yield f"Item {number} of the list on line {line}", _json_fields(item)
        else:
            yield f"Line {line}", _json_fields(value)


def _json_fields(item: object) -> dict[str, Any]:
    fields = item if isinstance(item, dict) else {"question": item}
    return {_column(name): field for name, field in fields.items()}


def _table_records(text: str) -> Iterator[_Record]:
    lines = text.split("\n")
    header_line, separator, header = _header(lines)
    rows = csv.reader(
        (line + "\n" for line in lines[header_line:]),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
    )
    line = header_line + 1
    try:
        for row in rows:
            if any(cell.strip() for cell in row[len(header) :]):
                raise FileError(
                    f"Line {line} has more cells than the header. "
                    f"Put quotes around a question that contains {separator!r}."
                )
            is_blank = not "".join(row).strip(_SEPARATORS).strip()
            if not is_blank and [_column(cell) for cell in row] != header:
                yield f"Line {line}", dict(zip(header, row, strict=False))
            line = header_line + rows.line_num + 1
    except csv.Error as error:
        raise FileError(f"Line {line} is not valid CSV ({error}). Check its quotes.") from None


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line with a `question` cell: its number, its separator and its column names."""
    for number, line in enumerate(lines, start=1):
        if "question" not in line.lower() or len(line) > csv.field_size_limit():
            continue
        # A table of one column has no separator, so commas in its questions need no quotes.
        for separator in _NO_SEPARATOR + _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [_column(cell) for cell in cells]
            if "question" not in names:
                continue
            for name in ("question", *_CONDITION_COLUMNS):
                if names.count(name) > 1:
                    raise FileError(f"Line {number} names two `{name}` columns. Keep one.")
            return number, separator, names
    raise FileError(
        "The table has no `question` column. Add a header row that names it, "
        "or save the file as .txt with one question a line."
    )


def _column(name: str) -> str:
    name = re.sub(r"[\s-]+", "_", name.strip().lower())
    return "question" if name in _QUESTION_COLUMNS else name


def _question(place: str, record: dict[str, Any]) -> str:
    if question := _value(place, record, "question"):
        return question
    raise FileError(f"{place} has no `question`.")


def _value(place: str, record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    if not isinstance(value, str | None):
        raise FileError(f"{place}: `{name}` must be text.")
    if value and _HALF_CHARACTER.search(value):
        raise FileError(f"{place}: `{name}` holds half a character, such as a cut emoji.")
    return (value or "").strip()
