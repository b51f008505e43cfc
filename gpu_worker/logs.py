"""Structured logs that cannot carry a prompt.

Our own events are fixed sentences with ids. Text that a library composed, and the message of an
exception, could quote whatever was being processed, so they are kept only when they come from
code that never holds a prompt in clear. A traceback keeps its types and frames, never its values.
"""

import linecache
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from types import TracebackType
from uuid import UUID

import structlog
from structlog.typing import EventDict

_OUR_PACKAGES = ("apps", "gpu_worker", "sysvec_platform")

# These see only ids, addresses and ciphertext.
_BLIND_LIBRARIES = (
    *("aiohttp.client_exceptions", "boto3", "botocore", "celery.worker.consumer", "django.db"),
    *("huggingface_hub", "kombu", "psycopg", "redis", "sqlite3", "uvicorn.error"),
)
_SAFE_ERRORS = (
    *_BLIND_LIBRARIES,
    *("gpu_worker.protocol", "gpu_worker.store", "torch.OutOfMemoryError"),
    *("builtins.ConnectionError", "builtins.ImportError", "builtins.PermissionError"),
    "django.core.exceptions.ImproperlyConfigured",
)
_WITHHELD = "[text withheld]"


def configure_logging(_settings: object = None) -> None:
    """Send every logger's records, warnings and uncaught errors through one formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(_formatter(as_json=os.environ.get("SYSVEC_LOG_FORMAT") != "text"))
    level = os.environ.get("SYSVEC_LOG_LEVEL", "info").upper()
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in _OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
    # Django has set up handlers of its own, and repeats each 4xx that the access log has.
    adopt_logger("django")
    logging.getLogger("django").setLevel(logging.WARNING)
    logging.getLogger("django.request").setLevel(logging.ERROR)
    warnings.showwarning = _log_warning
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda hook: _log_uncaught(hook.exc_type, hook.exc_value, None)
    sys.unraisablehook = lambda hook: _log_uncaught(hook.exc_type, hook.exc_value, None)


def adopt_logger(name: str) -> None:
    """Take over from a library that gave itself a handler as it was imported."""
    logging.getLogger(name).handlers.clear()
    logging.getLogger(name).propagate = True


def _formatter(*, as_json: bool) -> logging.Formatter:
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[_withhold_library_text],
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            structlog.processors.TimeStamper(fmt="iso"),
            _describe_exception,
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            # An object's repr can quote anything, so only plain values are written.
            _name_objects,
            structlog.processors.JSONRenderer()
            if as_json
            else structlog.dev.ConsoleRenderer(colors=False),
        ],
    )


def describe_error(error: BaseException) -> str:
    """The error's type, with its message if that is known to be safe."""
    safe = any(
        _within(f"{kind.__module__}.{kind.__name__}", _SAFE_ERRORS) for kind in type(error).__mro__
    )
    return f"{type(error).__name__}: {error}" if safe else type(error).__name__


def _within(name: str, parents: tuple[str, ...]) -> bool:
    return any(name == parent or name.startswith(f"{parent}.") for parent in parents)


def _withhold_library_text(_logger: object, _method: str, event: EventDict) -> EventDict:
    record: logging.LogRecord = event["_record"]
    # uvicorn passes the traceback of a failed start-up as its message.
    quotes_error = "Traceback (most recent call last)" in event["event"]
    if quotes_error or not _within(record.name, _OUR_PACKAGES + _BLIND_LIBRARIES):
        # Text that stands in the library's source is no one's secret. Its arguments may be.
        template = str(record.msg)
        is_literal = template in "".join(linecache.getlines(record.pathname))
        event["event"] = template if is_literal else _WITHHELD
        event["source"] = f"{record.pathname}:{record.lineno}"
    return event


def _describe_exception(_logger: object, _method: str, event: EventDict) -> EventDict:
    given = event.pop("exc_info", None)
    if given is True:
        given = sys.exc_info()
    error = given[1] if isinstance(given, tuple) else given
    if isinstance(error, BaseException):
        event["exception"] = "\n".join(_traceback_lines(error, set()))
    return event


def _traceback_lines(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__ or error.__context__, *members):
        if cause is not None and id(cause) not in seen:
            yield from _traceback_lines(cause, seen)
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
    yield describe_error(error)


def _name_objects(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {name: _plain(value) for name, value in event.items()}


def _plain(value: object) -> object:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, BaseException):
        return describe_error(value)
    return str(value) if isinstance(value, UUID) else f"<{type(value).__name__}>"


def _log_warning(
    message: object,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    structlog.get_logger(__name__).warning(category.__name__, source=f"{filename}:{lineno}")


def _log_uncaught(
    _kind: type[BaseException], error: BaseException | None, _traceback: TracebackType | None
) -> None:
    logging.getLogger(__name__).critical("Uncaught exception", exc_info=error)
