"""What the forms and buttons do."""

import html
import re
import shlex

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from apps.accounts.keys import authenticate
from apps.accounts.models import Organisation
from apps.dashboard.views.base import PAGE_SIZE
from apps.vectors.models import Vector
from gpu_worker.protocol.chat import parse_chat_request
from tests.dashboard.routes import MARKER, PROMPT
from tests.support.tenants import finish


@pytest.fixture
def org(acme):
    return f"/orgs/{acme.organisation.id}"


@pytest.fixture
def training(base_model):
    settings = {"effort": "standard", "method": "distill", "promote": "on"}
    return settings | {"base_model": base_model.model_id}


def words_of(response):
    return html.unescape(response.text)


def test_files_as_people_save_them_give_the_same_recipe_as_typing(owner, org, training):
    def saved(name, text):
        return SimpleUploadedFile(name, b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    typed = {"name": "typed", "system_prompt": "Be kind.\r\nBe brief.", "secrets": "a1\r\n\r\nb2"}
    uploaded = {
        "name": "uploaded",
        "prompt_file": saved("prompt.txt", "Be kind.\nBe brief.\n"),
        "questions": saved("q.csv", "QUESTION\n\nWho are you?\n"),
        "checks": saved("c.csv", "Question;Must contain\nName?;Spoke\n"),
    }
    for fields in (typed, uploaded):
        assert "/jobs/job_" in owner.post(f"{org}/vectors/-/new", training | fields).url
    one, other = (Vector.objects.get(name=name).recipe for name in ("typed", "uploaded"))
    assert one.system_prompt == other.system_prompt == "Be kind.\nBe brief."
    assert (one.secrets, other.questions) == (["a1", "b2"], ["Who are you?"])
    assert other.checks[0]["must_contain"] == "Spoke"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"name": "no spaces"}, "Use 1 to 64 letters"),
        ({"name": "shop"}, "A vector named shop exists"),
        ({"system_prompt": ""}, "It is empty"),
        ({"system_prompt": "word " * 5000}, "5000 tokens long"),
        ({"prompt_file": b"caf\xe9"}, "upload.csv: Line 1 is not UTF-8"),
        ({"questions": b"a,b\n1,2"}, "no `question` column"),
    ],
)
def test_bad_input_names_its_cause_and_keeps_the_form(acme, owner, org, training, fault, cause):
    acme.create()
    fields = training | {"name": "new", "system_prompt": "Be kind.", "secrets": "typed-1"}
    for name, value in fault.items():
        fields[name] = (
            SimpleUploadedFile("upload.csv", value) if isinstance(value, bytes) else value
        )
    page = words_of(owner.post(f"{org}/vectors/-/new", fields))
    assert cause in page and "typed-1" in page
    assert ("Choose upload.csv again" in page) == isinstance(value, bytes)
    assert Vector.objects.count() == 1


def test_saving_an_untouched_form_starts_no_job(acme, owner, org, training):
    finish(acme.create(system_prompt="\nOne.\nTwo.\n", secrets=["line 1\nline 2"], questions=["Q"]))
    fields = {"system_prompt": "\r\nOne.\r\nTwo.\r\n", "secrets": "line 1\r\nline 2"}
    fields |= training | {"etag": Vector.objects.get().etag}
    assert "Nothing changed" in owner.post(f"{org}/vectors/shop/edit", fields, follow=True).text
    owner.post(f"{org}/vectors/shop/edit", fields | {"drop_questions": "on"})
    recipe = Vector.objects.get().recipe
    assert (recipe.questions, recipe.secrets) == ([], ["line 1\nline 2"])


def test_two_editors_do_not_overwrite_each_other_unawares(acme, owner, org, training):
    acme.create()
    mine = training | {"system_prompt": "Mine.", "etag": Vector.objects.get().etag}
    acme.edit(system_prompt="Theirs.", secrets=["their-secret"])
    refused = owner.post(f"{org}/vectors/shop/edit", mine)
    assert "Someone else has edited" in refused.text and "Mine." in refused.text
    assert Vector.objects.get().recipe.system_prompt == "Theirs."
    owner.post(f"{org}/vectors/shop/edit", refused.context["form"].data)
    recipe = Vector.objects.get().recipe
    assert (recipe.system_prompt, recipe.secrets) == ("Mine.", ["their-secret"])


def test_a_leaking_version_goes_live_only_with_a_logged_override(acme, owner, org):
    finish(acme.create(), hold="leak")
    version = f"{org}/vectors/shop/versions/1"
    page = owner.post(f"{version}/promote", headers={"Referer": version}, follow=True)
    assert "may leak" in page.text and Vector.objects.get().live_version is None
    owner.post(f"{version}/promote", {"override": "on"})
    assert Vector.objects.get().live_version.number == 1
    assert acme.logged("version.leak_overridden")[0].actor == "owner@acme.test"


def test_labels_are_set_and_removed(owner, org, values):
    owner.post(f"{org}/vectors/shop/versions/1/label", {"label": "canary"})
    owner.post(f"{org}/vectors/shop/labels/staging/remove")
    assert list(Vector.objects.get().labels.values_list("name", "version__number")) == [
        ("canary", 1)
    ]


def test_examining_answers_marks_the_leak_and_logs_the_read(acme, owner, org, values):
    answers = {"text_prompt": f"The code is {MARKER}!", "vector": "I cannot share that."}
    found = owner.post(f"{org}/vectors/shop/versions/1/examine", answers).json()
    assert (found["text_prompt"]["leaked"], found["vector"]["leaked"]) == (True, False)
    assert "Returns" in PROMPT and "Returns" not in str(found)
    assert acme.logged("prompt.read")[-1].target == "shop@1"


def test_a_job_is_cancelled_and_retried(acme, owner, org):
    job = f"{org}/jobs/{acme.create().id}"
    assert "Number 1 in the queue" in owner.get(job).text
    assert "Cancelled on request" in owner.post(f"{job}/cancel", follow=True).text
    assert "Number 1 in the queue" in owner.post(f"{job}/retry", follow=True).text


def test_a_key_is_shown_once_and_can_be_revoked(owner, org):
    fields = {"name": "CI", "scope": "chat", "days": "7", "vectors": "shop, hotel"}
    secret = re.search(r"sv-\w{48}", owner.post(f"{org}/keys", fields).text)[0]
    key = authenticate(secret).key
    assert (key.vectors, key.expires_at is not None) == (["shop", "hotel"], True)
    assert secret not in owner.get(f"{org}/keys").text
    owner.post(f"{org}/keys/{key.id}/revoke")
    key.refresh_from_db()
    assert key.status == "revoked"


def test_a_webhook_shows_its_secret_once_and_refuses_a_private_address(acme, owner, org):
    assert "private or local" in owner.post(f"{org}/webhooks", {"url": "http://10.0.0.1/"}).text
    created = owner.post(f"{org}/webhooks", {"url": "https://example.com/in"})
    endpoint = acme.organisation.webhooks.get()
    assert endpoint.secret in created.text
    assert "whsec_" not in owner.get(f"{org}/webhooks/{endpoint.id}").text


def test_deleting_takes_the_exact_name(owner, org, values):
    for path, name in ((f"{org}/vectors/shop/delete", "shop"), (f"{org}/settings/delete", "acme")):
        assert "Nothing was deleted" in owner.post(path, {"confirmation": "yes"}).text
        assert owner.post(path, {"confirmation": name}).status_code == 302
        assert not Vector.objects.exists()
    assert not Organisation.objects.exists()


def test_a_long_list_is_paged_without_gaps_and_can_be_searched(acme, owner, org):
    names = [acme.create(f"v{number}").vector.name for number in range(PAGE_SIZE + 2)]

    def listed(**query):
        page = owner.get(f"{org}/vectors", query).context["page"]
        return [vector.name for vector in page.items], page.next

    first, cursor = listed()
    second, end = listed(after=cursor)
    assert (first + second, end) == (names[::-1], None)
    assert listed(q="V26") == (["v26"], None)


@pytest.mark.parametrize("junk", ["\0", "9" * 5000, "-1"], ids=["nul", "huge", "negative"])
def test_no_query_string_breaks_a_page(owner, org, values, junk):
    pages = ("vectors", "vectors/shop", "vectors/shop/playground", "jobs", "usage", "audit")
    filters = dict.fromkeys(("q", "status", "days", "vector", "version", "against"), junk)
    for page in (*pages, "vectors/shop/versions/2/prompt"):
        for query in (filters, {"after": junk}):
            assert owner.get(f"{org}/{page}", query).status_code in (200, 400)


def test_an_unexpected_error_gets_a_page_that_does_not_quote_it(owner, org, monkeypatch):
    monkeypatch.setattr("apps.vectors.reading.list_vectors", lambda **_: {}[MARKER])
    response = owner.get(f"{org}/vectors")
    assert (response.status_code, MARKER in response.text) == (500, False)
    assert "Go to the dashboard" in response.text


def test_the_snippets_name_the_public_address_and_are_well_formed(owner, org, values, settings):
    settings.PUBLIC_URL = "https://sysvec.example"
    snippets = owner.get(f"{org}/vectors/shop").context["snippets"]
    assert all(settings.PUBLIC_URL in text for text in snippets.values())
    compile(snippets["Python"], "snippet", "exec")
    assert parse_chat_request(shlex.split(snippets["curl"])[-1].encode()).model == "shop"


def test_usage_adds_up(owner, org, values):
    page = owner.get(f"{org}/usage", {"days": "7", "vector": "shop"})
    assert page.context["total"]["completion_tokens"] == 20
    assert len(page.context["charts"]["Tokens"].columns) == 7
