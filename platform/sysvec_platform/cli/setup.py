"""Getting a process ready to work, with a plain sentence for whatever stands in the way."""

import fcntl
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

LOOPBACK = "127.0.0.1"

_ADDRESS_FILE = "address"
_LOCK_WAIT_SECONDS = 5
_OPEN_FILES = 10_240 if sys.platform == "darwin" else 65_536


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise SystemExit(
            f"This command needs {' and '.join(missing)}."
            f" Install the server with the extra [{extra}]."
        )


def on_stop_signals(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handler)


def raise_open_file_limit() -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def bind(host: str, port: int) -> socket.socket:
    """Claim the port. Connections are refused, not left hanging, until the server listens."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise SystemExit(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    return listener


def lock_data_folder(data: Path) -> int:
    """A descriptor that keeps any other `up` out until every process that has it has ended."""
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(data / "up.lock", os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise SystemExit(f"Cannot use the folder {data}: {error.strerror}.") from None
    # The workers of an `up` that was just killed need a moment to go.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        else:
            return lock
    raise SystemExit(f"Another `sysvec-server up` is using {data}. Stop it, or choose --data.")


def setup_django(data: Path | None = None) -> None:
    """`data` chooses embedded mode, whose database is created and migrated as needed."""
    require_extra("web", "django")
    import django
    from django.core.exceptions import ImproperlyConfigured

    if data:
        os.environ["SYSVEC_DATA_DIR"] = str(data.expanduser().resolve())
    # Not a default: the shell may have another project's settings.
    os.environ["DJANGO_SETTINGS_MODULE"] = "sysvec_platform.settings"
    try:
        django.setup()
    except (ImproperlyConfigured, OSError) as error:
        raise SystemExit(str(error)) from None
    if data:
        with explained_errors():
            _migrate_embedded()


def _migrate_embedded() -> None:
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    # `up` and `create-key` may start together on a new folder.
    with open(Path(str(settings.DATA_DIR)) / "migrate.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)


def remember_address(url: str) -> None:
    """`up` leaves its address in the data folder, for the commands that print links."""
    from django.conf import settings

    Path(str(settings.DATA_DIR), _ADDRESS_FILE).write_text(url)


def address_for_links(given: str | None) -> str:
    from django.conf import settings

    from sysvec_platform.settings.environment import is_web_address

    url = given or settings.PUBLIC_URL
    if not url and settings.DATA_DIR and (file := settings.DATA_DIR / _ADDRESS_FILE).exists():
        url = file.read_text()
    if not is_web_address(url):
        raise SystemExit(
            "Give the service's address, such as https://sysvec.example.com,"
            " as --url or SYSVEC_PUBLIC_URL."
        )
    return url


@contextmanager
def explained_errors() -> Iterator[None]:
    from django.db import OperationalError, ProgrammingError

    from apps.common.errors import ServiceError

    try:
        yield
    except ServiceError as error:
        raise SystemExit(error.message) from None
    except OperationalError as error:
        raise SystemExit(f"Cannot use the database: {error}") from None
    except ProgrammingError as error:
        raise SystemExit(f"Run `sysvec-server migrate` first: {error}") from None
