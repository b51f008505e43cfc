import re

import pytest
from django.apps import apps
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.accounts.models import Organisation, User
from apps.common.encryption import EncryptedField
from apps.dashboard.operators.site import site
from apps.jobs.models import Job, Worker
from apps.vectors.models import Recipe
from gpu_worker.store import Cipher
from tests.dashboard.routes import MARKER, furnish, signed_in

JOBS = "/admin/jobs/job/"
ORGANISATIONS = "/admin/accounts/organisation/"
QUOTAS = dict.fromkeys(
    ("max_vectors", "max_active_jobs", "requests_per_minute", "tokens_per_minute"), 5
)


@pytest.fixture
def operator(base_model):
    Worker.objects.create(name="gpu-0", base_model=base_model)
    return signed_in(User.objects.create_user("ops@corp.test", is_staff=True))


def lists():
    return [
        reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        for model in site._registry
    ]


def test_the_admin_never_shows_or_even_decrypts_a_prompt_report_or_sample(
    acme, operator, values, monkeypatch
):
    acme.edit(system_prompt=f"A queued edit that holds {MARKER}.")
    assert MARKER in Recipe.objects.first().system_prompt
    urls = ["/admin/", "/admin/search/?s=shop&extended=1"]
    for model, listing in zip(site._registry, lists(), strict=True):
        urls += [listing, f"{listing}?q=acme", f"{listing}add/"]
        for key in model.objects.values_list("pk", flat=True):
            urls += [f"{listing}{key}/{view}/" for view in ("change", "history", "delete")]
    monkeypatch.setattr(Cipher, "decrypt", lambda *_: pytest.fail("the admin decrypted something"))
    for url in urls:
        response = operator.get(url)
        assert response.status_code in ((200, 403) if re.search("add|delete", url) else (200,)), url
        assert MARKER not in response.text, url


def test_no_model_with_encrypted_fields_is_registered():
    encrypted = {
        model
        for model in apps.get_models()
        if any(isinstance(field, EncryptedField) for field in model._meta.fields)
    }
    assert Recipe in encrypted and not encrypted & site._registry.keys()


def test_only_staff_get_in(owner):
    for url in ["/admin/", *lists()]:
        assert owner.get(url, follow=True).status_code == 403
        assert Client().get(url, follow=True).redirect_chain[-1][0].startswith("/account/sign-in")


def test_the_overview_counts_queues_and_no_list_grows_in_queries(acme, operator, values):
    def counts():
        with CaptureQueriesContext(connection) as queries:
            for url in ["/admin/", *lists()]:
                operator.get(url)
        return len(queries)

    small = counts()
    furnish(acme, "more")
    acme.create("waiting")
    assert counts() == small
    figures = {name: figure for name, figure, _ in operator.get("/admin/").context["figures"]}
    assert figures == {"Live workers": 1, "Queued": 1, "Running": 0, "Failed in the last day": 0}


def test_jobs_are_cancelled_and_retried_in_the_operators_name(acme, operator, values):
    chosen = {"_selected_action": [acme.create("waiting").id, values["job_id"]]}
    page = operator.post(JOBS, chosen | {"action": "cancel"}, follow=True).text
    assert "1 cancelled" in page and "already succeeded" in page
    operator.post(JOBS, chosen | {"action": "retry"})
    jobs = Job.objects.filter(vector__name="waiting").order_by("id")
    assert [job.status for job in jobs] == ["cancelled", "queued"]
    assert acme.logged("job.retried")[0].actor == "ops@corp.test"


def test_an_organisation_is_created_limited_and_erased(acme, operator, values):
    fields = QUOTAS | {"name": "new", "owner": "boss@new.test"}
    assert "/account/join?token=" in operator.post(f"{ORGANISATIONS}add/", fields, follow=True).text

    url = f"{ORGANISATIONS}{acme.organisation.id}"
    operator.post(f"{url}/change/", fields | {"name": "acme", "allow_judge": "on"})
    acme.organisation.refresh_from_db()
    assert (acme.organisation.max_vectors, acme.organisation.allow_judge) == (5, False)
    assert not acme.organisation.invitations.filter(email="boss@new.test").exists()
    assert acme.logged("organisation.changed")[0].details == QUOTAS

    operator.post(f"{url}/delete/", {"post": "yes"})
    assert (Organisation.objects.get().name, Recipe.objects.count()) == ("new", 0)


def test_a_base_model_is_changed_under_the_catalogues_rules(operator, base_model):
    url = f"/admin/vectors/basemodelentry/{base_model.id}/change/"
    fields = {"inference_url": "http://gpu.invalid/", "work_scale": 2, "dpo": '{"epochs": 3}'}
    assert "must be above zero" in operator.post(url, fields | {"work_scale": 0}).text
    assert operator.post(url, fields).status_code == 302
    base_model.refresh_from_db()
    assert (base_model.inference_url, base_model.dpo_preset.epochs) == ("http://gpu.invalid", 3)
