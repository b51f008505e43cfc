import json
import signal
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import wait_until


def samples(production, name, **labels):
    return [
        sample.value
        for family in text_string_to_metric_families(production.metrics())
        for sample in family.samples
        if sample.name == name and sample.labels.items() >= labels.items()
    ]


def test_the_probes_need_no_key_and_no_known_host(service):
    for path in ("/healthz", "/readyz"):
        response = service.get(path, headers={"Host": "pod.invalid"})
        assert (response.status_code, response.json()["status"]) == (200, "ok")
    assert set(response.json()["checks"]) == {
        "database",
        "broker",
        "store",
        "training",
        "inference",
    }


def test_metrics_need_their_token_in_production(production):
    assert production.get("/metrics").status_code == 401
    assert production.get("/metrics", headers={"Authorization": "Bearer guess"}).status_code == 401


def test_metrics_count_requests_by_route_and_show_the_queue(production, acme):
    labels = {"route": "/v1/vectors/<name:name>", "method": "GET", "status": "404"}
    counted = partial(samples, production, "sysvec_http_requests_total", **labels)
    before = sum(counted())
    for name in ("nobody", "no-one"):
        acme.get(f"/v1/vectors/{name}")
    # A request is counted once its response has gone out.
    wait_until(lambda: counted() == [before + 2], "both requests to be counted")

    def agrees():
        [(succeeded,)] = production.sql("SELECT count(*) FROM jobs_job WHERE status = 'succeeded'")
        return samples(production, "sysvec_jobs", status="succeeded") == [succeeded]

    wait_until(agrees, "the count of jobs")
    wait_until(lambda: samples(production, "sysvec_training_workers") == [2], "both workers")


def test_a_request_can_be_followed_by_its_id(production, acme):
    request_id = acme.ask(production.model)._request_id

    def entries():
        lines = production.output("web").splitlines()
        return [json.loads(line) for line in lines if request_id in line]

    [entry] = wait_until(entries, "the log")
    assert (entry["route"], entry["status"]) == ("/v1/chat/completions", 200)


def test_every_line_of_every_process_is_json(production):
    for line in production.output().splitlines():
        if line and not line.startswith("worker: Warm shutdown"):  # Celery prints this itself
            assert {"event", "level", "timestamp"} <= json.loads(line).keys()


def test_sigterm_lets_an_open_stream_finish(production, acme):
    stream = acme.ask(production.model, stream=True, max_tokens=300)
    next(stream)
    production.processes["web"].send_signal(signal.SIGTERM)
    try:
        assert list(stream)[-1].choices[0].finish_reason
        assert production.processes["web"].wait(timeout=30) == 0
    finally:
        production.spawn("web", "web", "--port", production.port)
        production.wait_until_ready()
