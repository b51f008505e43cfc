import io
import math
import shutil

import pytest
from django.core.management import CommandError, call_command

from apps.common.errors import Invalid
from apps.jobs.models import Job
from apps.vectors import catalogue
from apps.vectors.resolution import resolve_target
from apps.workflows import attempt
from apps.workflows.outcomes import fail_attempt
from tests.support.tenants import PROMPT, add_base_model, claim, finish, write_model_files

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


def queued():
    return Job.objects.get(status="queued")


def fail(job):
    fail_attempt(claimed=claim(job), code="training_failed", message="No memory.", retry=False)
    return job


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


@pytest.mark.parametrize(
    "dpo", [{"epochs": 0}, {"epoch": 3}, {"layer": -1}, {"alpha": math.inf}, {"learning_rate": 0}]
)
def test_a_dpo_setting_that_cannot_train_is_named(base_model, dpo):
    with pytest.raises(Invalid) as refusal:
        catalogue.set_base_model(model_id=base_model.model_id, dpo=dpo)
    assert [refusal.value.param] == list(dpo)


def test_a_retired_model_comes_back_at_its_revision(base_model, tmp_path, monkeypatch):
    other = add_base_model(write_model_files(tmp_path / "other"), work_scale=0.5)
    command("base_model", "retire", other.model_id)
    shutil.rmtree(other.model_id)  # what is not a folder counts as a model from the hub
    monkeypatch.setattr(catalogue, "resolve_model", lambda *_: pytest.fail("asked the hub"))

    again = catalogue.set_base_model(model_id=other.model_id)
    assert (again, again.is_current, again.work_scale) == (other, True, 0.5)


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
    assert finish(queued()).base_model == other
    assert acme.edit(system_prompt="Two.").base_model == other


def test_an_upgrade_retrains_what_is_live_while_the_old_version_serves(acme, old, tmp_path):
    finish(acme.create())
    finish(acme.edit(system_prompt="Staged.", secrets=["TANDEM-7731"], promote=False))

    new, output = upgrade(old, tmp_path)

    assert new.is_default and "Queued 1 jobs" in output
    assert "Queued 0 jobs" in command("retrain_vectors", old.model_id)
    assert resolve_target(actor=acme.chatter, model="shop").base_model.inference_url == URL
    job = queued()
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

    version = finish(queued())
    assert (version.base_model, version.recipe.system_prompt, version.is_live) == (
        new,
        "Two.",
        True,
    )


def test_a_staged_edit_moves_first_and_stays_staged(acme, old, tmp_path):
    finish(acme.create())
    acme.edit(system_prompt="Staged.", promote=False)
    new, _ = upgrade(old, tmp_path)
    staged = finish(queued())
    command("retrain_vectors", old.model_id)
    live = finish(queued())

    assert (staged.base_model, staged.status) == (new, "ready")
    assert (live.base_model, live.status, live.recipe.system_prompt) == (new, "live", PROMPT)


def test_an_upgrade_does_not_undo_a_rollback(acme, old, tmp_path):
    finish(acme.create())
    finish(acme.edit(system_prompt="A mistake."))
    upgrade(old, tmp_path)
    acme.api.post("/v1/vectors/shop/rollback")

    assert not finish(queued()).is_live


@pytest.mark.parametrize("rolled_back", [False, True])
def test_a_retried_upgrade_is_still_an_upgrade(acme, old, tmp_path, rolled_back):
    finish(acme.create())
    finish(acme.edit(system_prompt="Two."))
    upgrade(old, tmp_path)
    failed = fail(queued())
    if rolled_back:
        acme.api.post("/v1/vectors/shop/rollback")

    assert acme.api.post(f"/v1/jobs/{failed.id}/retry").json()["kind"] == "retrain"
    assert finish(queued()).is_live != rolled_back


def test_an_upgrade_moves_the_live_versions_labels_and_names_the_rest(acme, old, tmp_path):
    finish(acme.create())
    finish(acme.edit(system_prompt="Two."))
    for label, number in (("before", 1), ("production", 2)):
        acme.api.put(f"/v1/vectors/shop/labels/{label}", {"version": number})
    upgrade(old, tmp_path)
    finish(queued())

    output = command("retrain_vectors", old.model_id)
    assert "acme/shop@before still needs the old model" in output and "production" not in output
    assert acme.logged("label.set")[-1].target == "shop@3"
    finish(acme.edit(system_prompt="An edit moves no label."))
    assert acme.api.get("/v1/vectors/shop").json()["labels"] == {"before": 1, "production": 3}


def test_an_upgrade_does_not_make_a_failed_edit_count_as_trained(acme, old, tmp_path):
    finish(acme.create())
    fail(acme.edit(system_prompt="Two."))
    upgrade(old, tmp_path)
    finish(queued())

    assert acme.api.patch("/v1/vectors/shop", {"system_prompt": "Two."}).status_code == 202


@pytest.mark.parametrize("edited", [False, True])
def test_the_owner_can_stage_an_edit_that_an_upgrade_took_over(acme, old, tmp_path, edited):
    finish(acme.create())
    if edited:
        acme.edit(system_prompt="Two.")
    upgrade(old, tmp_path)

    assert acme.api.patch("/v1/vectors/shop", {"promote": False}).status_code == 200
    assert finish(queued()).is_live != edited


def test_an_upgrade_trains_nothing_cancelled_or_live_on_another_model(acme, old, tmp_path):
    other = add_base_model(write_model_files(tmp_path / "other"))
    finish(acme.create(base_model=other.model_id))
    finish(acme.edit(base_model=old.model_id, promote=False))
    acme.api.post(f"/v1/jobs/{acme.create('cancelled').id}/cancel")

    _, output = upgrade(old, tmp_path)

    assert "2 vectors were behind. Queued 0 jobs" in output
    assert "0 vectors were behind" in command("retrain_vectors", old.model_id)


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
