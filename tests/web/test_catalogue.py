import io

import pytest
from django.core.management import CommandError, call_command

from apps.jobs.models import Job
from apps.vectors import catalogue
from apps.vectors.resolution import resolve_target
from apps.workflows import attempt
from tests.support.tenants import PROMPT, add_base_model, finish, write_model_files

URL = "http://inference.invalid"


def command(*arguments):
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output)
    return output.getvalue()


@pytest.fixture
def old(web, tmp_path):
    return add_base_model(write_model_files(tmp_path / "model"), default=True)


def upgrade(entry, folder, context_length=8192):
    write_model_files(folder / "model", context_length)
    new = catalogue.set_base_model(model_id=entry.model_id, inference_url="http://new.invalid")
    return new, command("retrain_vectors", entry.model_id)


def test_an_entry_starts_from_its_preset_and_keeps_what_is_not_changed(web, tmp_path, monkeypatch):
    mistral = "mistralai/Mistral-7B-Instruct-v0.2"
    (tmp_path / "mistralai").mkdir()
    write_model_files(tmp_path / mistral)
    monkeypatch.chdir(tmp_path)

    command("base_model", "set", mistral, "--inference-url", URL, "--work-scale", 0.5)
    command("base_model", "set", mistral, "--dpo-epochs", 7)

    entry = catalogue.get_base_model(None)
    assert (entry.model_id, entry.inference_url, entry.work_scale) == (mistral, URL, 0.5)
    assert (entry.dpo_preset.layer, entry.dpo_preset.alpha, entry.dpo_preset.epochs) == (13, 2.5, 7)
    assert f"{mistral} (default)" in command("base_model", "list")


@pytest.mark.parametrize(
    ("options", "says"),
    [([], "address"), (["--inference-url", URL, "--work-scale", 0], "above zero")],
)
def test_a_bad_entry_is_refused(web, tokenizer_folder, options, says):
    with pytest.raises(CommandError, match=says):
        command("base_model", "set", tokenizer_folder, *options)
    assert not catalogue.list_base_models().exists()


def test_a_retired_model_takes_no_jobs_but_its_versions_serve(acme, base_model, tmp_path):
    finish(acme.create())
    with pytest.raises(CommandError, match="default"):
        command("base_model", "retire", base_model.model_id)
    other = add_base_model(write_model_files(tmp_path / "other"), default=True)
    command("base_model", "retire", base_model.model_id)

    refused = acme.api.patch("/v1/vectors/shop", {"system_prompt": "Two."})
    assert refused.json()["error"]["param"] == "base_model"
    assert resolve_target(actor=acme.chatter, model="shop").base_model == base_model

    command("retrain_vectors", base_model.model_id, "--to", other.model_id)
    assert finish(Job.objects.get(status="queued")).base_model == other
    assert acme.edit(system_prompt="Two.").base_model == other


def test_an_upgrade_retrains_what_is_live_while_the_old_version_serves(acme, old, tmp_path):
    finish(acme.create())
    finish(acme.edit(system_prompt="Staged.", secrets=["TANDEM-7731"], promote=False))

    new, output = upgrade(old, tmp_path)

    assert new.is_default and "Queued 1 jobs" in output
    assert "Queued 0 jobs" in command("retrain_vectors", old.model_id)
    assert resolve_target(actor=acme.chatter, model="shop").base_model.inference_url == URL
    job = Job.objects.get(status="queued")
    spec = attempt._spec(job, attempt.Reporter(job))
    assert (spec.system_prompt, spec.base_model, spec.previous) == (PROMPT, new.ref, None)
    assert spec.secrets == ["TANDEM-7731"]

    finish(job, withheld=spec.secrets)
    assert resolve_target(actor=acme.chatter, model="shop").base_model == new
    assert acme.api.get("/v1/vectors/shop/prompt").json()["system_prompt"] == "Staged."
    assert "0 vectors were behind" in command("retrain_vectors", old.model_id)


def test_an_upgrade_takes_over_a_queued_edit(acme, old, tmp_path):
    finish(acme.create())
    acme.edit(system_prompt="Two.")
    new, _ = upgrade(old, tmp_path)

    version = finish(Job.objects.get(status="queued"))
    assert (version.base_model, version.recipe.system_prompt, version.is_live) == (
        new,
        "Two.",
        True,
    )


def test_a_staged_edit_moves_first_and_stays_staged(acme, old, tmp_path):
    finish(acme.create())
    acme.edit(system_prompt="Staged.", promote=False)
    new, _ = upgrade(old, tmp_path)
    staged = finish(Job.objects.get(status="queued"))
    command("retrain_vectors", old.model_id)
    live = finish(Job.objects.get(status="queued"))

    assert (staged.base_model, staged.status) == (new, "ready")
    assert (live.base_model, live.status, live.recipe.system_prompt) == (new, "live", PROMPT)


def test_an_upgrade_does_not_undo_a_rollback(acme, old, tmp_path):
    finish(acme.create())
    finish(acme.edit(system_prompt="A mistake."))
    upgrade(old, tmp_path)
    acme.api.post("/v1/vectors/shop/rollback")

    assert not finish(Job.objects.get(status="queued")).is_live


def test_an_upgrade_names_the_vectors_that_no_longer_fit(acme, old, tmp_path):
    finish(acme.create(system_prompt="word " * 2000))
    _, output = upgrade(old, tmp_path, context_length=2048)
    assert "acme/shop: system_prompt: it is 2000 tokens long" in output


def test_an_upgrades_jobs_neither_use_the_quota_nor_delay_the_owner(acme, old, tmp_path):
    for number in range(4):
        finish(acme.create(f"v{number}"))
    acme.organisation.max_active_jobs = 1
    acme.organisation.save()
    upgrade(old, tmp_path)

    assert acme.api.get(f"/v1/jobs/{acme.create().id}").json()["queue_position"] == 2
