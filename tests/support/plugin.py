"""Loaded before Django's settings: the tests' environment, CI's options and the real servers."""

import os
import tempfile
from contextlib import ExitStack

import pytest

_resources = ExitStack()


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run the web tier on PostgreSQL")
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    early_config.add_cleanup(_resources.close)
    # A developer's shell may point at a deployment, which tests must never touch.
    for name in [*os.environ]:
        if name.startswith(("SYSVEC_", "AWS_")) and not name.startswith("SYSVEC_TEST_"):
            del os.environ[name]
    os.environ["SYSVEC_DATA_DIR"] = _resources.enter_context(tempfile.TemporaryDirectory())
    if early_config.known_args_namespace.postgres:
        from tests.support.servers import Postgres

        os.environ["SYSVEC_DATABASE_URL"] = _resources.enter_context(Postgres()).url()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips forbids.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _running(kind):
    from tests.support import servers

    try:
        server = getattr(servers, kind)()
    except servers.MissingProgram as missing:
        pytest.skip(str(missing))
    with server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    yield from _running("Postgres")


@pytest.fixture(scope="session")
def broker():
    yield from _running("Broker")


@pytest.fixture(scope="session")
def s3():
    yield from _running("S3")


@pytest.fixture(scope="session")
def tiny_model_folder(tmp_path_factory):
    from tests.support.tiny_model import build_tiny_model

    return build_tiny_model(tmp_path_factory.mktemp("tiny-model")).id


@pytest.fixture(scope="session")
def service(tmp_path_factory, tiny_model_folder):
    """One `sysvec-server up` on the tiny model. Tests keep apart by their organisations' names."""
    from tests.support.service import Embedded

    folder = tmp_path_factory.mktemp("service")
    environment = {"SYSVEC_WEBHOOK_ALLOWED_HOSTS": "127.0.0.1"}
    with Embedded(folder, tiny_model_folder, environment=environment) as running:
        yield running
