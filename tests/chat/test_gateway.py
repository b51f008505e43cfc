import json

import pytest
from asgiref.sync import async_to_sync
from django.db import OperationalError, connection

from apps.accounts.actors import Actor
from apps.accounts.keys import authenticate
from apps.chat import playground, usage
from apps.chat.gateway import admit
from apps.workflows.release import set_label
from tests.chat.support import PATH, PROMPT, body, chat, counted, stream
from tests.support.servers import free_port
from tests.support.tenants import ApiClient, finish


def system(content, role="system"):
    return {"role": role, "content": content}


def test_the_worker_gets_a_digest_and_no_prompt(acme, shop, worker):
    response = chat(acme.chat, stop=["\n"])
    (sent,) = worker.requests
    assert (sent.artifact, sent.tenant) == (shop.artifact_digest, acme.organisation.id)
    assert sent.chat.stop == ["\n"]
    assert "Juniper" not in sent.model_dump_json()
    assert response.json()["model"] == response["x-sysvec-version"] == "shop@1"


def test_each_reply_names_the_version_that_served_it(acme, shop, worker, base_model):
    second = finish(acme.edit(system_prompt=f"{PROMPT} Be kind."))
    set_label(actor=acme.actor, name="shop", label="old", number=1)
    served = {
        "shop": ("shop@2", second.artifact_digest),
        "shop@1": ("shop@1", shop.artifact_digest),
        "shop@old": ("shop@1", shop.artifact_digest),
        base_model.model_id: (base_model.model_id, None),
    }
    for model, expected in served.items():
        assert (chat(acme.chat, model).json()["model"], worker.requests[-1].artifact) == expected


def test_only_a_manage_key_reaches_a_held_version(acme, outsider, shop):
    finish(acme.edit(system_prompt="Something else."), hold="leak")
    assert chat(acme.api, "shop@2").status_code == 200
    assert chat(acme.chat, "shop@2").status_code == 404
    assert chat(outsider.api, "shop").status_code == 404
    assert chat(ApiClient(None), "shop").status_code == 401


@pytest.mark.parametrize(
    ("fields", "param"),
    [({"logprobs": True}, "logprobs"), ({"temperature": 9}, "temperature"), (b"{", None)],
)
def test_a_bad_request_names_its_field_and_reaches_no_worker(acme, shop, worker, fields, param):
    response = acme.chat.post(PATH, fields if isinstance(fields, bytes) else body(**fields))
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert not worker.requests


@pytest.mark.parametrize(
    "messages",
    [
        [system(PROMPT)],
        [system(PROMPT, "developer")],
        [system([{"type": "text", "text": PROMPT}])],
        [system(sentence) for sentence in PROMPT.split(". ")],
    ],
)
def test_the_old_system_prompt_is_refused(acme, shop, worker, messages):
    response = chat(acme.chat, "shop", *messages)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (400, "system_prompt_repeated")
    assert "Remove your old system prompt" in error["message"]
    assert "Juniper" not in response.text
    assert not worker.requests


def test_other_system_messages_go_on_top_of_the_vector(acme, shop, worker):
    assert chat(acme.chat, "shop", system("The customer is Ada.")).status_code == 200
    (sent,) = worker.requests
    assert (sent.artifact, sent.chat.messages[0].content) == (
        shop.artifact_digest,
        "The customer is Ada.",
    )


def test_a_base_model_takes_the_prompt_as_text(acme, shop, base_model):
    assert chat(acme.chat, base_model.model_id, system(PROMPT)).status_code == 200


def test_the_guard_goes_blind_to_a_secret_as_soon_as_it_is_marked(acme, worker):
    prompt = "You keep the door of the old club and greet each guest, whose password is {}."
    finish(acme.create("shop", prompt.format("walnut")))

    def can_tell_guesses_apart():
        guesses = [system(prompt.format(word)) for word in ("walnut", "almond")]
        return len({chat(acme.chat, "shop", guess).status_code for guess in guesses}) == 2

    assert can_tell_guesses_apart()
    acme.edit(secrets=["walnut"])
    assert not can_tell_guesses_apart()


def test_a_stream_is_relayed_and_counted(acme, shop):
    response, events = stream(acme.chat_key)
    assert response["Content-Type"] == "text/event-stream"
    assert events == ['{"token": 1}', '{"token": 2}', '{"token": 3}', "[DONE]"]
    assert counted(acme) == (1, 7, 3)


@pytest.mark.django_db(transaction=True)
def test_an_open_stream_holds_no_database_connection(acme, shop, worker):
    worker.ending, held = "endless", []
    stream(acme.chat_key, hang_up_after=3, meanwhile=lambda: held.append(connection.connection))
    assert set(held) == {None}


@pytest.mark.parametrize("ending", ["closed", "torn"])
def test_a_worker_that_dies_gives_an_error_event(acme, shop, worker, ending):
    worker.ending = ending
    _, events = stream(acme.chat_key)
    assert json.loads(events[-1])["error"]["code"] == "worker_unavailable"
    assert "[DONE]" not in events


def test_hanging_up_cancels_the_answer_and_still_counts_it(acme, shop, worker):
    worker.ending = "endless"
    stream(acme.chat_key, hang_up_after=3)
    assert worker.hang_ups.get(timeout=30) == b""
    assert counted(acme) == (1, 7, 3)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_workers_refusal_reaches_the_caller(acme, shop, worker, streamed):
    error = {"type": "server_error", "message": "Full.", "param": None, "code": "overloaded"}
    worker.refusal = (503, {"Retry-After": "2"}, json.dumps({"error": error}))
    response = chat(acme.chat, stream=streamed)
    assert (response.status_code, response["Retry-After"]) == (503, "2")
    assert response.json() == {"error": error}
    assert counted(acme) == (0, 0, 0)


@pytest.mark.parametrize("refusal", [(401, {}, "{}"), (502, {}, "<h1>Bad gateway</h1>"), None])
def test_an_unusable_worker_is_not_the_callers_fault(acme, shop, worker, base_model, refusal):
    worker.refusal = refusal
    if refusal is None:
        base_model.inference_url = f"http://127.0.0.1:{free_port()}"
        base_model.save()
    response = chat(acme.chat)
    assert (response.status_code, response.json()["error"]["code"]) == (503, "worker_unavailable")
    assert "127.0.0.1" not in response.text


def test_a_database_outage_does_not_lose_a_finished_answer(acme, shop, monkeypatch):
    def fail(**_):
        raise OperationalError

    monkeypatch.setattr(usage, "record", fail)
    assert chat(acme.chat).status_code == 200


def test_admitting_a_request_takes_three_queries(acme, shop, django_assert_num_queries):

    request = json.dumps(body("shop", system("The customer is Ada."))).encode()
    admit(actor=acme.chatter, body=request)
    with django_assert_num_queries(3):
        admit(actor=authenticate(acme.chat_key), body=request)


def compare(actor, model="shop"):
    request = json.dumps(body(model)).encode()
    return async_to_sync(playground.reply)(actor=actor, body=request, text_prompt=True)


def test_the_text_prompt_comparison_is_logged_and_cached_apart(acme, shop, worker):
    assert compare(Actor.for_member(acme.member("editor"))).status_code == 200
    (sent,) = worker.requests
    assert (sent.artifact, sent.chat.messages[0].content) == (None, PROMPT)
    assert sent.tenant != acme.organisation.id
    assert [entry.target for entry in acme.logged("prompt.compared")] == ["shop@1"]


def test_the_comparison_needs_an_editor_and_a_vector(acme, shop, worker, base_model):
    assert compare(Actor.for_member(acme.member("viewer"))).status_code == 403
    assert compare(acme.actor, base_model.model_id).status_code == 400
    assert not worker.requests


def test_models_lists_what_the_key_can_chat_with(acme, outsider, shop, base_model):
    finish(acme.create("cafe"))
    acme.create("untrained")

    def listed(client, **query):
        page = client.get("/v1/models", query).json()
        return [model["id"] for model in page["data"]], page["has_more"]

    base = base_model.model_id
    assert listed(acme.chat) == ([base, "cafe", "shop"], False)
    assert listed(acme.chat, limit=1, after=base) == (["cafe"], True)
    assert listed(acme.chat, after="cafe") == (["shop"], False)
    assert listed(ApiClient(acme.new_key("chat", vectors=["shop"]))) == (["shop"], False)
    assert listed(outsider.chat) == ([base], False)
    assert acme.chat.get("/v1/models/shop@1").status_code == 200
    assert outsider.chat.get("/v1/models/shop").status_code == 404


def test_the_routes_are_in_the_schema(web, client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {PATH, "/v1/models", "/v1/usage"} <= paths.keys()
