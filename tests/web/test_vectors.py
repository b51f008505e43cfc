import pytest

from apps.jobs.models import Job
from apps.vectors.models import Recipe, Vector
from tests.support.tenants import PROMPT, ApiClient, add_base_model, finish, write_model_files

NEW = {"name": "shop", "system_prompt": PROMPT}


def test_a_vector_goes_from_submission_to_a_live_version(acme, base_model):
    created = acme.api.post("/v1/vectors", NEW)
    assert created.status_code == 202
    vector = created.json()
    assert (vector["name"], vector["live_version"], vector["warnings"]) == ("shop", None, [])
    assert (vector["method"], vector["effort"]) == ("distill", "standard")
    assert vector["base_model"] == base_model.model_id
    assert (vector["job"]["status"], vector["job"]["queue_position"]) == ("queued", 1)

    finish(Job.objects.get(pk=vector["job"]["id"]), artifact=b"tensors")

    read = acme.api.get("/v1/vectors/shop")
    job = read.json()["job"]
    assert read.json()["live_version"] == 1
    assert (job["status"], job["version"], job["progress"], job["error"]) == (
        "succeeded",
        1,
        1,
        None,
    )
    assert acme.api.get(f"/v1/jobs/{job['id']}").json() == job
    assert acme.api.get("/v1/vectors").json()["data"] == [read.json()]
    assert b"TANDEM" not in created.content + read.content

    version = acme.api.get("/v1/vectors/shop/versions/1").json()
    assert (version["number"], version["status"], version["released"]) == (1, "live", True)
    assert version["report"]["fidelity"]["gap_closed"] == 0.8
    assert acme.api.get("/v1/vectors/shop/versions").json()["data"] == [version]
    assert acme.api.get("/v1/vectors/shop/versions/1/artifact").content == b"tensors"
    events = acme.api.get(f"/v1/jobs/{job['id']}/events").json()["data"]
    assert [event["type"] for event in events] == ["queued", "started", "succeeded"]


def test_every_read_of_a_prompt_report_or_artifact_is_logged(acme):
    finish(acme.create())
    for path in ("prompt", "versions/1/prompt", "versions/1/artifact", "versions/1"):
        assert acme.api.get(f"/v1/vectors/shop/{path}").status_code == 200

    log = acme.api.get("/v1/audit_log?limit=4").json()["data"]
    assert [(entry["action"], entry["target"]) for entry in reversed(log)] == [
        ("prompt.read", "shop"),
        ("prompt.read", "shop@1"),
        ("artifact.read", "shop@1"),
        ("report.read", "shop"),
    ]
    assert {entry["actor"] for entry in log} == {acme.actor.key.id}


def test_the_prompt_is_kept_as_sent_but_for_its_byte_order_mark_and_line_ends(acme):
    check = {"question": "Returns?", "must_contain": "45"}
    fields = {"questions": ["Hi", " ", "Hi", "Bye"], "secrets": [" A-1 "], "checks": [check]}
    acme.api.post("/v1/vectors", NEW | fields | {"system_prompt": "\ufeff  Één\r\n二 🚲\n"})

    assert acme.api.get("/v1/vectors/shop/prompt").json() == {
        "object": "prompt",
        "system_prompt": "  Één\n二 🚲\n",
        "questions": ["Hi", "Bye"],
        "secrets": ["A-1"],
        "checks": [check | {"must_not_contain": None}],
    }


@pytest.mark.parametrize(
    ("fields", "param", "says"),
    [
        ({"system_prompt": ""}, "system_prompt", "at least 1"),
        ({"system_prompt": " \n"}, "system_prompt", "empty"),
        ({"system_prompt": None}, "system_prompt", "string"),
        ({"system_prompt": "a\0b"}, "system_prompt", "NUL"),
        ({"system_prompt": "word " * 3073}, "system_prompt", "3073 tokens"),
        ({"system_prompt": "x" * 200_001}, "system_prompt", "200000"),
        ({"name": "a@b"}, "name", "letters, digits"),
        ({"name": "shop\n"}, "name", "letters, digits"),
        ({"name": "n" * 65}, "name", "64"),
        ({"base_model": "nobody/nothing"}, "base_model", "not offered"),
        ({"base_model": "a\0"}, "base_model", "control"),
        ({"method": "lora"}, "method", "'distill' or 'dpo'"),
        ({"effort": 3}, "effort", "'quick'"),
        ({"promote": "no"}, "promote", "boolean"),
        ({"secret": ["x"]}, "secret", "no such field"),
        ({"secrets": "abc"}, "secrets", "list"),
        ({"secrets": ["ok", "--"]}, "secrets[1]", "letter or a digit"),
        ({"questions": ["q"] * 2001}, "questions", "2000"),
        ({"questions": ["ok", "w " * 4000]}, "questions[1]", "4000 tokens"),
        ({"checks": [{"question": "Why?"}]}, "checks[0]", "must_contain"),
    ],
)
def test_bad_input_names_its_field_and_leaves_nothing(acme, fields, param, says):
    response = acme.api.post("/v1/vectors", NEW | fields)

    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, param)
    assert says in error["message"]
    assert not (Vector.objects.exists() or Recipe.objects.exists() or Job.objects.exists())


@pytest.mark.parametrize(
    "body", [b'{"name": ', b"[]", b"null", b"\xff\xfe", b'{"name": "\\ud800"}', b'{"a": NaN}']
)
def test_malformed_json_is_refused(acme, body):
    response = acme.api.post("/v1/vectors", body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_json")


def test_a_json_file_with_a_byte_order_mark_is_read(acme):
    body = '{"name": "shop",\r\n"system_prompt": "Hi"}\r\n'.encode("utf-8-sig")
    assert acme.api.post("/v1/vectors", body).status_code == 202


def test_a_name_is_unique_within_an_organisation_only(acme, outsider):
    acme.create()
    duplicate = acme.api.post("/v1/vectors", NEW)

    assert (duplicate.status_code, duplicate.json()["error"]["param"]) == (409, "name")
    assert duplicate["x-should-retry"] == "false"
    assert outsider.api.post("/v1/vectors", NEW).status_code == 202


def test_unfilled_placeholders_are_named_only_to_the_submitter(acme):
    prompt = 'Greet {{ user.name }} from {{city}}. Reply as {"a": {"b": 1}}.'
    vector = acme.api.post("/v1/vectors", NEW | {"system_prompt": prompt}).json()

    (warning,) = vector["warnings"]
    assert "{{ user.name }}, {{city}}." in warning["message"]
    events = acme.api.get(f"/v1/jobs/{vector['job']['id']}/events").text
    assert "placeholders" in events and "city" not in events


@pytest.mark.parametrize("cursor", ["id", "name"])
def test_lists_are_paged_newest_first(acme, cursor):
    for number in range(5):
        acme.create(f"v{number}")
    pages = [acme.api.get("/v1/vectors?limit=2").json()]
    while pages[-1]["has_more"]:
        after = pages[-1]["data"][-1][cursor]
        pages.append(acme.api.get(f"/v1/vectors?limit=2&after={after}").json())

    names = [[vector["name"] for vector in page["data"]] for page in pages]
    assert names == [["v4", "v3"], ["v2", "v1"], ["v0"]]


@pytest.mark.parametrize("query", ["limit=0", "limit=101", "after=%00", "status=done"])
def test_a_bad_query_names_its_parameter(acme, query):
    response = acme.api.get(f"/v1/jobs?{query}")
    assert (response.status_code, response.json()["error"]["param"]) == (400, query.split("=")[0])


def test_quotas_limit_vectors_and_active_jobs(acme):
    acme.organisation.max_vectors, acme.organisation.max_active_jobs = 2, 1
    acme.organisation.save()
    acme.create("first")

    assert "1 jobs" in acme.api.post("/v1/vectors", NEW).json()["error"]["message"]
    assert not Vector.objects.filter(name="shop").exists()
    finish(acme.edit("first", system_prompt="An edit replaces a job, so it needs no room."))
    finish(acme.create("second"))
    refused = acme.api.post("/v1/vectors", NEW)
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "quota_exceeded")


def test_base_models_are_listed_and_can_be_chosen(acme, base_model, tmp_path):
    other = add_base_model(write_model_files(tmp_path / "other", context_length=2048))

    listed = {model["id"]: model for model in acme.api.get("/v1/base_models").json()["data"]}
    assert listed[base_model.model_id]["default"] and not listed[other.model_id]["default"]
    assert listed[other.model_id]["max_prompt_tokens"] == 1024
    assert acme.create(base_model=other.model_id).base_model == other


def test_unknown_routes_and_methods_get_json_errors(acme):
    for path in ("/v1/nothing", "/v1/vectors/", "/v1/jobs/%00", "/v1"):
        assert acme.api.get(path).json()["error"]["code"] == "not_found"
    refused = acme.api.put("/v1/vectors")
    assert (refused.status_code, refused["Allow"]) == (405, "GET, POST, HEAD, OPTIONS")
    assert acme.api.get("/v1/vectors", headers={"Accept": "text/html"}).json()["data"] == []


def test_the_interactive_docs_need_no_key_and_no_other_host(web):
    page = ApiClient(None).get("/docs")
    assert page.status_code == 200 and "/openapi.json" in page.text
    assert "http://" not in page.text and "https://" not in page.text
