"""Each way in which text reaches a log, in a real process."""

import json
import subprocess
import sys

import pytest

from tests.support.service import plain_environment

MARKER = "zebra-4471"
PROGRAM = """
import asyncio, gc, logging, sys, threading, warnings
import structlog
from pydantic import TypeAdapter
from gpu_worker.logs import configure_logging
from gpu_worker.protocol.errors import ArtifactError

configure_logging()
prompt = sys.argv[1]
ours, library = structlog.get_logger("apps.jobs"), logging.getLogger("celery.app.trace")

def fail():
    raise KeyError(prompt)

async def fail_later():
    fail()

async def forget_a_task():
    asyncio.create_task(fail_later())
    await asyncio.sleep(0.01)

structlog.contextvars.bind_contextvars(request_id="req_1")
ours.info("Started", job="job_1", spec={"prompt": prompt}, error=ValueError(prompt))
try:
    TypeAdapter(int).validate_python(prompt)
except ValueError as error:
    error.add_note(prompt)
    try:
        raise ExceptionGroup(prompt, [RuntimeError(prompt)]) from error
    except ExceptionGroup:
        ours.exception("Chained")
        logging.getLogger("apps.chat").exception("Through logging")
ours.error("Known", exc_info=ArtifactError("The artifact is missing."))
library.error("Task raised %r", ValueError(prompt))
library.error(f"Composed {prompt}")
warnings.warn(prompt)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
asyncio.run(forget_a_task())

class Finalised:
    def __del__(self):
        fail()

Finalised()
fail()
"""


def run(folder, **environment):
    program = folder / "program.py"
    program.write_text(PROGRAM)
    return subprocess.run(
        [sys.executable, program, MARKER],
        env=plain_environment() | environment,
        capture_output=True,
        text=True,
    ).stderr


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    return [json.loads(line) for line in run(tmp_path_factory.mktemp("logs")).splitlines()]


def test_every_path_is_logged_and_none_quotes_the_prompt(lines):
    assert len(lines) == 11
    assert MARKER not in json.dumps(lines)


def test_the_text_format_withholds_the_same(tmp_path):
    output = run(tmp_path, SYSVEC_LOG_FORMAT="text")
    assert "Uncaught exception" in output
    assert MARKER not in output


def test_what_an_operator_needs_is_kept(lines):
    events = {line["event"]: line for line in lines}
    assert events["Started"].items() >= {"job": "job_1", "request_id": "req_1"}.items()
    assert events["Known"]["exception"] == "ArtifactError: The artifact is missing."
    assert "program.py:" in events["Task raised %r"]["source"]
    for name in ("ValidationError", "RuntimeError", "ExceptionGroup", 'program.py", line'):
        assert name in events["Chained"]["exception"]
