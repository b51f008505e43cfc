import re
import socket
import subprocess
import sys

import anyio
import httpx2
import pytest
from asgiref.sync import async_to_sync

import sysvec
from apps.chat import usage
from sysvec import AsyncSysVec, SysVec, _session
from tests.support.tenants import PROMPT, finish, make_report


def test_the_calls_cover_every_route(sdk, trainer, acme, base_model):
    used = []
    sdk._session.http.event_hooks["request"] = [lambda r: used.append((r.method, r.url.path))]

    first = sdk.vectors.create("shop", PROMPT, secrets=["TANDEM-7731"], effort="quick")
    assert first.job.wait(progress=False).version == 1
    assert [event.type for event in first.job.events()][-1] == "succeeded"
    assert list(first.job.losses()) == []
    second = sdk.vectors.update("shop", f"{PROMPT} Be kind.", if_match=first.etag)
    assert second.job.cancel().status == second.job.status == "cancelled"
    assert second.job.retry().wait(progress=False).version == 2
    assert [job.version for job in sdk.jobs.list(vector="shop", status="succeeded")] == [2, 1]
    assert sdk.jobs.get(second.job.id).error.code == "cancelled"

    assert sdk.versions.rollback("shop").model == "shop@1"
    assert sdk.versions.promote("shop", 2).status == "live"
    assert sdk.versions.label("shop", 1, "old").version == 1
    assert sdk.vectors.get("shop").labels == {"old": 1}
    sdk.versions.remove_label("shop", "old")
    assert [version.labels for version in sdk.versions.list("shop")] == [[], []]
    assert sdk.versions.get("shop", 1).report.model_dump() == make_report().model_dump()
    assert sdk.versions.prompt("shop", 1).system_prompt == PROMPT
    assert sdk.vectors.prompt("shop").secrets == ["TANDEM-7731"]
    assert sdk.versions.artifact("shop", 1) == b"weights"

    assert [model.id for model in sdk.base_models.list()] == [base_model.model_id]
    assert [model.id for model in sdk.models.list()] == [base_model.model_id, "shop"]
    for model in ("shop@1", base_model.model_id):
        assert sdk.models.get(model).id == model
    with pytest.raises(sysvec.NotFoundError):
        sdk.chat.create("butcher", "Hello")
    usage.record(actor=acme.actor, vector_name="cafe", prompt_tokens=5, completion_tokens=2)
    assert [row.prompt_tokens for row in sdk.usage.list(vector="cafe")] == [5]
    assert len(list(sdk.usage.daily())) == 30

    key = sdk.keys.create("chat", vectors=["shop"], requests_per_minute=5)
    assert sdk.keys.get(key.id).requests_per_minute == 5
    assert sdk.keys.revoke(key.id).status == "revoked"
    assert next(sdk.keys.list()).id == key.id

    webhook = sdk.webhooks.create("https://receiver.invalid/hook", events=["job.failed"])
    assert list(sdk.webhooks.list()) == [sdk.webhooks.get(webhook.id)]
    delivery = sdk.webhooks.test(webhook.id)
    assert sdk.webhooks.retry(webhook.id, delivery.id).status == "pending"
    assert [each.payload.type for each in sdk.webhooks.deliveries(webhook.id)] == ["webhook.test"]
    sdk.webhooks.delete(webhook.id)

    sdk.vectors.delete("shop")
    assert list(sdk.vectors.list()) == []
    assert sdk.organisation.get().name == "acme"
    assert next(sdk.organisation.audit_log()).action == "vector.deleted"

    missed = [
        (method, route)
        for route, methods in acme.api.get("/openapi.json").json()["paths"].items()
        for method in map(str.upper, methods)
        if route.startswith("/v1/")
        and not any(
            method == sent and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route), path)
            for sent, path in used
        )
    ]
    assert missed == []


def test_push_creates_refits_or_does_nothing(sdk, trainer):
    created = sdk.vectors.push("shop", PROMPT)
    again = sdk.vectors.push("shop", PROMPT)
    assert (created.changed, again.changed, again.job.id) == (True, False, created.job.id)
    again.job.wait(progress=False)
    edited = sdk.vectors.push("shop", f"{PROMPT} Greet {{{{name}}}}.")
    assert (edited.changed, edited.job.kind) == (True, "refit")
    assert [warning.code for warning in edited.warnings] == ["unfilled_placeholders"]


def test_the_async_client_makes_the_same_calls(sdk, acme):
    finish(acme.create("shop"))

    async def use():
        async with AsyncSysVec() as client:
            edited = await client.vectors.update("shop", "Be brief.")
            with pytest.raises(sysvec.JobTimeoutError, match="still queued"):
                await edited.job.wait(progress=False, timeout=0.01)
            await edited.job.cancel()
            return [job.status async for job in client.jobs.list()]

    assert async_to_sync(use)() == ["cancelled", "succeeded"]


def test_the_blocking_client_works_inside_an_event_loop(sdk, acme):
    acme.create("shop")

    async def as_in_a_notebook():
        return [vector.name for vector in sdk.vectors.list()]

    assert anyio.run(as_in_a_notebook) == ["shop"]


def test_lists_fetch_page_after_page(sdk, acme, monkeypatch):
    monkeypatch.setattr(_session, "PAGE_SIZE", 2)
    finish(acme.create("shop"))
    for number in range(4):
        finish(acme.edit(system_prompt=f"Edit {number}."))
        acme.create(f"other-{number}")
    assert [version.number for version in sdk.versions.list("shop")] == [5, 4, 3, 2, 1]
    assert len({vector.name for vector in sdk.vectors.list()}) == 5


def test_errors_are_typed_and_name_their_field(sdk, acme):
    stale = sdk.vectors.create("shop", PROMPT).etag
    sdk.vectors.update("shop", "Be brief.")
    failures = [
        (sysvec.BadRequestError, "system_prompt", lambda: sdk.vectors.create("new", " ")),
        (sysvec.ConflictError, "name", lambda: sdk.vectors.create("shop", PROMPT)),
        (sysvec.PreconditionFailedError, None, lambda: sdk.vectors.delete("shop", if_match=stale)),
        (sysvec.AuthenticationError, None, lambda: SysVec("sv-unknown").vectors.get("shop")),
        (sysvec.PermissionDeniedError, None, lambda: SysVec(acme.chat_key).vectors.get("shop")),
    ]
    for kind, param, attempt in failures:
        with pytest.raises(kind) as raised:
            attempt()
        assert raised.value.param == param


def test_a_name_cannot_reach_another_route(sdk, acme):
    acme.create("shop")
    for name in ("..", ".", "", "shop/prompt", "shop?x", "shop#x", "../keys"):
        with pytest.raises(sysvec.SysVecError):
            sdk.vectors.get(name)
    assert not acme.logged("prompt.read")


def test_waiting_reports_progress_and_raises_if_the_job_fails(sdk, pauses):
    job, seen = sdk.vectors.create("shop", PROMPT).job, []
    pauses.meanwhile = sdk.jobs.get(job.id).cancel
    with pytest.raises(sysvec.JobError, match="Cancelled on request"):
        job.wait(progress=lambda update: seen.append(update.status))
    assert seen == ["queued", "cancelled"]


@pytest.fixture
def network(monkeypatch):
    """A list of mishaps, one for each coming request: an answer to give, or an error to raise."""
    mishaps, send = [], httpx2.HTTPTransport.handle_request

    def handle_request(transport, request):
        mishap = mishaps.pop(0) if mishaps else send(transport, request)
        if isinstance(mishap, httpx2.ReadError):  # the request arrived, but its answer did not
            send(transport, request).read()
        if isinstance(mishap, Exception):
            raise mishap
        return mishap

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle_request)
    return mishaps


def test_a_write_whose_answer_is_lost_is_made_once(sdk, acme, network, pauses):
    network += [httpx2.ReadError("lost"), httpx2.Response(502, text="<h1>Bad gateway</h1>")]
    job = sdk.vectors.create("shop", PROMPT).job
    assert [each.id for each in acme.organisation.jobs.all()] == [job.id]
    assert len(pauses.seconds) == 2


def test_a_wait_outlasts_a_restart_of_the_service(sdk, network, trainer):
    job = sdk.vectors.create("shop", PROMPT).job
    network += [httpx2.ConnectError("refused")] * 10
    assert job.wait(progress=False).status == "succeeded"


def refusal(status, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx2.Response(status, headers=named, json={"error": {"message": "No."}})


@pytest.mark.parametrize(
    ("mishap", "error", "attempts"),
    [
        (httpx2.ConnectError("refused"), sysvec.APIConnectionError, 4),
        (httpx2.ReadTimeout("slow"), sysvec.APIConnectionError, 1),
        (refusal(503), sysvec.ServerError, 4),
        (refusal(500), sysvec.ServerError, 1),
        (refusal(429, retry_after="7"), sysvec.RateLimitError, 4),
        (refusal(429, retry_after="600"), sysvec.RateLimitError, 1),
        (refusal(429, x_should_retry="false"), sysvec.RateLimitError, 1),
    ],
)
def test_chat_is_sent_again_only_if_it_was_never_answered(network, pauses, mishap, error, attempts):
    network += [mishap] * 4
    with pytest.raises(error) as raised:
        SysVec("key", "http://service.invalid").chat.create("shop", "Hello")
    assert len(pauses.seconds) == attempts - 1
    assert all(pause >= (getattr(raised.value, "retry_after", 0) or 0) for pause in pauses.seconds)


CHUNK = (
    '{"id": "a", "model": "shop@1", "created": 1,'
    ' "choices": [{"index": 0, "delta": {"content": "Hi"}}]}'
)


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("", sysvec.APIConnectionError),
        ('data: {"error": {"message": "x"}}\n\n', sysvec.ServerError),
    ],
)
def test_a_stream_that_is_cut_short_raises(network, ending, error):
    events = f"data: {CHUNK}\n\n{ending}"
    network += [httpx2.Response(200, headers={"content-type": "text/event-stream"}, text=events)]
    chunks = SysVec("key", "http://service.invalid").chat.stream("shop", "Hello")
    assert next(chunks).text == "Hi"
    with pytest.raises(error):
        next(chunks)


@pytest.mark.parametrize(
    ("key", "url", "cause"),
    [("", None, "SYSVEC_API_KEY"), ("sv-…", None, "character"), ("k", "host:80", "http://")],
)
def test_bad_settings_name_the_cause(key, url, cause):
    with pytest.raises(sysvec.SysVecError, match=cause):
        SysVec(key, url)


def test_the_base_url_may_be_the_one_given_to_openai(sdk, live_server, acme):
    assert SysVec(f"{acme.key}\r\n", f"{live_server.url}/v1/").organisation.get().name == "acme"


def test_a_service_on_this_machine_is_never_called_through_a_proxy(sdk, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # it does not listen, so a call through it fails
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert SysVec(max_retries=0).organisation.get().name == "acme"


def test_secrets_stay_out_of_reprs(sdk, acme):
    finish(acme.create("shop"), withheld=["TANDEM-7731"])
    key = sdk.keys.create("chat")
    shown = repr([sdk.vectors.prompt("shop"), sdk.versions.get("shop", 1), key])
    assert not any(text in shown for text in ("TANDEM", "45 days", key.secret))


def test_importing_loads_no_heavy_library():
    script = "import sys, sysvec; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"django", "httpx2", "pydantic", "rich", "torch", "typer"} & set(loaded)
