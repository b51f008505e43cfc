"""The 95th percentile of every route and dashboard page, with little stored and with much.

One client calls a real web process over HTTP, one request at a time. Chat has its own benchmark.
"""

import gc
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import django
import httpx
import typer

from benchmarks.tables import heading, row
from tests.support.servers import Postgres
from tests.support.web_only import WebOnly

TARGET_MS = 100
FEW_VECTORS = 10
VERSIONS = 100  # of the vector whose pages are timed, at the large size

Call = Callable[..., httpx.Response]


def pages(values: dict[str, Any]) -> dict[str, str]:
    """Every path that answers GET, by its name in the table."""
    from apps.dashboard.operators.site import site
    from tests.dashboard.routes import PAGES
    from tests.web.routes import api_routes

    found = {r.template: r.path(values) for r in api_routes() if r.method == "GET"}
    for query in ("vectors?limit=100", "jobs?limit=100", "jobs?status=queued", "jobs?vector=shop"):
        found[f"/v1/{query}"] = f"/v1/{query}"
    found |= {f"dashboard: {page.name}": page.url(values) for page in PAGES}
    found["dashboard: search"] = found["dashboard: vectors"] + "?q=shop"
    found["admin: overview"] = "/admin/"
    found["admin: failed jobs"] = "/admin/jobs/job/?status__exact=failed"
    for model in site._registry:
        name = model._meta.model_name
        found[f"admin: {name}"] = f"/admin/{model._meta.app_label}/{name}/"
    return found


def write_once(call: Call) -> None:
    """Call each route that changes something, and leave the organisation as it was."""
    vector, prompt = "/v1/vectors/{name}", "You help the customers of a bicycle shop. " * 100
    call("POST", "/v1/vectors", {"name": "new", "system_prompt": prompt})
    job = call("PATCH", vector, {"system_prompt": f"{prompt}!"}, name="new").json()["job"]["id"]
    call("POST", "/v1/jobs/{job_id}/cancel", job_id=job)
    call("POST", "/v1/jobs/{job_id}/retry", job_id=job)
    call("DELETE", vector, name="new")
    call("POST", vector + "/versions/{number}/promote", name="shop", number=1)
    call("POST", vector + "/rollback", name="shop")
    call("PUT", vector + "/labels/{label}", {"version": 1}, name="shop", label="new")
    call("DELETE", vector + "/labels/{label}", name="shop", label="new")
    key = call("POST", "/v1/keys", {"scope": "chat"}).json()["id"]
    call("DELETE", "/v1/keys/{key_id}", key_id=key)
    # No scheduler runs here, so nothing is ever sent to this address.
    hook = call("POST", "/v1/webhooks", {"url": "https://example.com/hook"}).json()["id"]
    test = call("POST", "/v1/webhooks/{id}/test", id=hook).json()["id"]
    call("POST", "/v1/webhooks/{id}/deliveries/{delivery}/retry", id=hook, delivery=test)
    call("DELETE", "/v1/webhooks/{id}", id=hook)


def measure(http: httpx.Client, paths: dict[str, str], samples: int) -> dict[str, float]:
    """The 95th percentile of each, in milliseconds."""
    times: dict[str, list[float]] = defaultdict(list)

    def timed(name: str, method: str, path: str, body: object = None) -> httpx.Response:
        started = time.perf_counter()
        response = http.request(method, path, json=body)
        times[name].append(1000 * (time.perf_counter() - started))
        return response.raise_for_status()

    def call(method: str, template: str, body: object = None, **values: object) -> httpx.Response:
        return timed(f"{method} {template}", method, template.format(**values), body)

    gc.freeze()  # or this process's own collections, over all that it seeded, would be timed
    for _ in range(samples + 1):  # the first round only warms up
        for name, path in paths.items():
            timed(name, "GET", path)
        write_once(call)
    return {
        name: statistics.quantiles(found[1:], n=20, method="inclusive")[-1]
        for name, found in times.items()
    }


def count_queries(client: Any, paths: dict[str, str]) -> dict[str, int]:
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    counts = {}
    for name, path in paths.items():
        client.get(path)
        with CaptureQueriesContext(connection) as queries:
            client.get(path)
        counts[name] = len(queries)
    return counts


def run(service: WebOnly, vectors: int, samples: int) -> bool:
    from benchmarks import routes_seed as seed
    from tests.dashboard.routes import furnish, signed_in
    from tests.support.tenants import Tenant, add_base_model, write_model_files

    add_base_model(write_model_files(service.folder / "model"))
    tenant = Tenant("large")
    tenant.organisation.max_vectors = tenant.organisation.max_active_jobs = 10 * vectors
    tenant.organisation.save()
    values, user = furnish(tenant), tenant.member().user
    user.is_staff = user.is_superuser = True
    user.save()
    client, http = signed_in(user), service.client(tenant.key)
    client.defaults |= {"HTTP_AUTHORIZATION": f"Bearer {tenant.key}", "HTTP_HOST": "localhost"}
    http.cookies.update({name: cookie.value for name, cookie in client.cookies.items()})

    rounds = []
    for numbers, versions in ((range(1, FEW_VECTORS), 3), (range(FEW_VECTORS, vectors), VERSIONS)):
        seed.add_versions(tenant, "shop", versions - values["number"])
        seed.add_vectors(tenant, numbers)
        tenant.create(f"queued-{versions}")
        paths = pages(values := values | {"number": versions})
        rounds.append((measure(http, paths, samples), count_queries(client, paths)))

    (few_ms, few_queries), (many_ms, many_queries) = rounds
    jobs, usage = vectors * seed.JOBS_A_VECTOR, vectors * seed.USAGE_DAYS
    print(f"The large size: {vectors:,} vectors, {jobs:,} jobs and {usage:,} usage records.\n")
    heading("Route", "ms, small", "ms, large", "Queries, small", "Queries, large")
    for name in sorted(many_ms, key=many_ms.__getitem__, reverse=True):
        queries = few_queries.get(name, ""), many_queries.get(name, "")
        row(f"`{name}`", f"{few_ms[name]:.1f}", f"{many_ms[name]:.1f}", *queries)
    return max(many_ms.values()) < TARGET_MS


def main(vectors: int = 10_000, samples: int = 40, postgres: bool = False) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        environment = {"SYSVEC_DATA_DIR": str(folder / "data")}
        if postgres:
            environment["SYSVEC_DATABASE_URL"] = stack.enter_context(Postgres()).url()
        service = stack.enter_context(WebOnly(folder, None, environment=environment))
        # Seeding must not reach a deployment that this shell points at.
        for name in [name for name in os.environ if name.startswith("SYSVEC_")]:
            del os.environ[name]
        os.environ.update(environment, DJANGO_SETTINGS_MODULE="sysvec_platform.settings")
        django.setup()
        met = run(service, vectors, samples)
    raise typer.Exit(0 if met else 1)


if __name__ == "__main__":
    typer.run(main)
