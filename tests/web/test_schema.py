import os

import pytest
import schemathesis
from django.core.management import call_command
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.dashboard.routes import furnish
from tests.support.tenants import ApiClient
from tests.web.routes import api_routes

EXAMPLES = int(os.environ.get("SYSVEC_TEST_FUZZ_EXAMPLES", "8"))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def schema(web):
    # Like Django's own test client, keep the connection that holds this test's transaction.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield schemathesis.openapi.from_wsgi("/openapi.json", get_wsgi_application())
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_the_schema_is_valid_and_lists_every_route(web, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")
    paths = ApiClient(None).get("/openapi.json").json()["paths"]
    described = {(method.upper(), path) for path in paths for method in paths[path]}
    assert described == {(route.method, route.template) for route in api_routes()}


def test_schemathesis_finds_no_server_error_and_no_breach_of_the_schema(acme, schema):
    known = furnish(acme) | {"model": "shop"}
    headers = {"Authorization": f"Bearer {acme.key}"}
    statuses = set()

    def fuzz(operation):
        cases = st.one_of(
            operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
        )

        @settings(
            max_examples=EXAMPLES * (4 if operation.body else 1),
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=cases, aim_at_nothing=st.booleans())
        def check(case, aim_at_nothing):
            if not aim_at_nothing:
                case.path_parameters = {name: known[name] for name in case.path_parameters or {}}
            with transaction.atomic():
                response = case.call(headers=headers)
                transaction.set_rollback(True)
            case.validate_response(response, checks=CHECKS)
            statuses.add(response.status_code)

        check()

    for result in schema.get_all_operations():
        fuzz(result.ok())
    assert {200, 201, 202, 400, 404} <= statuses
