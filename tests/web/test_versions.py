import pytest

from apps.common.errors import NotFound
from apps.jobs.states import LeaseLost
from apps.vectors.resolution import resolve_target
from apps.workflows.outcomes import complete_job
from tests.support.tenants import PROMPT, claim, finish, make_result

SHOP = "/v1/vectors/shop"
CODE = "TANDEM-7731"


def serves(actor, model):
    try:
        return resolve_target(actor=actor, model=model).name
    except NotFound:
        return None


def test_an_edit_keeps_omitted_fields_and_refits_from_the_live_version(acme):
    first = finish(acme.create(questions=["Hi"], secrets=[CODE], method="dpo", effort="quick"))

    edited = acme.api.patch(SHOP, {"system_prompt": "New.", "questions": None})

    job = edited.json()["job"]
    assert (edited.status_code, edited.json()["live_version"]) == (202, 1)
    assert (job["kind"], job["method"], job["effort"]) == ("refit", "dpo", "quick")
    assert first.vector.jobs.get(pk=job["id"]).previous == first
    newest = acme.api.get(f"{SHOP}/prompt").json()
    assert (newest["system_prompt"], newest["questions"]) == ("New.", ["Hi"])
    assert newest["secrets"] == [CODE]
    assert acme.api.get(f"{SHOP}/versions/1/prompt").json()["system_prompt"] == PROMPT


@pytest.mark.parametrize("change", [{"method": "dpo"}, {"effort": "thorough"}])
def test_a_change_that_a_refit_cannot_make_trains_afresh_and_says_so(acme, change):
    finish(acme.create())
    job = acme.edit(**change)
    assert (job.kind, job.previous) == ("train", None)
    assert "afresh" in job.events.last().message


def test_a_refit_never_starts_from_a_version_that_leaked(acme):
    sound = finish(acme.create())
    finish(acme.edit(system_prompt="Two."), hold="leak")
    acme.api.post(f"{SHOP}/versions/2/promote", {"override": True})
    assert acme.edit(system_prompt="Three.").previous == sound


@pytest.mark.parametrize(
    "body", [{}, {"system_prompt": f"\ufeff{PROMPT}\r\n"}, {"effort": "standard", "secrets": []}]
)
def test_an_edit_that_changes_nothing_starts_no_job(acme, body):
    job = acme.create()
    unchanged = acme.api.patch(SHOP, body)

    assert (unchanged.status_code, unchanged.json()["job"]) == (200, None)
    assert acme.api.get(f"/v1/jobs/{job.id}").json()["status"] == "queued"


def test_the_same_prompt_is_trained_again_if_its_job_did_not_finish(acme):
    acme.api.post(f"/v1/jobs/{acme.create().id}/cancel")
    assert acme.api.patch(SHOP, {"system_prompt": PROMPT}).status_code == 202


def test_the_newest_edit_wins(acme):
    running = claim(acme.create())
    queued = acme.edit(system_prompt="Two.")
    newest = acme.edit(system_prompt="Three.")

    with pytest.raises(LeaseLost):
        complete_job(claimed=running, result=make_result())
    assert finish(newest).recipe.system_prompt == "Three."
    for job in (running, queued):
        job.refresh_from_db()
        assert (job.status, job.error_code, job.version) == ("cancelled", "superseded", None)


def test_a_refused_edit_leaves_the_job_under_way(acme):
    job = acme.create()
    assert acme.api.patch(SHOP, {"system_prompt": "word " * 4000}).status_code == 400
    assert finish(job).recipe.system_prompt == PROMPT


def test_if_match_stops_the_second_of_two_editors(acme):
    acme.create()
    seen = {"If-Match": acme.api.get(SHOP)["ETag"]}

    first = acme.api.patch(SHOP, {"system_prompt": "Mine."}, headers=seen)
    assert first.status_code == 202
    assert acme.api.patch(SHOP, {"system_prompt": "Theirs."}, headers=seen).status_code == 412
    assert acme.api.delete(SHOP, headers=seen).status_code == 412
    assert acme.api.get(f"{SHOP}/prompt").json()["system_prompt"] == "Mine."
    for tag in (first.json()["etag"], f'"other", W/{first["ETag"]}', "*"):
        assert acme.api.patch(SHOP, {}, headers={"If-Match": tag}).status_code == 200


def test_a_staged_version_reaches_chat_keys_only_through_a_label_or_promotion(acme):
    finish(acme.create())
    staged = finish(acme.edit(system_prompt="Two.", promote=False))

    assert staged.status == "ready"
    assert serves(acme.chatter, "shop") == "shop@1"
    assert (serves(acme.actor, "shop@2"), serves(acme.chatter, "shop@2")) == ("shop@2", None)

    acme.api.put(f"{SHOP}/labels/staging", {"version": 2})
    assert serves(acme.chatter, "shop@staging") == "shop@2"
    assert acme.api.get(SHOP).json()["labels"] == {"staging": 2}
    assert acme.api.post(f"{SHOP}/versions/2/promote").json()["status"] == "live"
    assert (serves(acme.chatter, "shop"), serves(acme.chatter, "shop@1")) == ("shop@2", "shop@1")

    assert acme.api.delete(f"{SHOP}/labels/staging").status_code == 200
    assert serves(acme.chatter, "shop@staging") is None
    assert finish(acme.edit(system_prompt="Three.")).is_live


def test_promote_alone_changes_the_job_under_way(acme):
    job = acme.create()
    assert acme.api.patch(SHOP, {"promote": False}).status_code == 200
    assert finish(job).status == "ready"


def test_a_label_cannot_be_mistaken_for_a_number(acme):
    finish(acme.create())
    refused = acme.api.put(f"{SHOP}/labels/2", {"version": 1})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "label")


def test_each_rollback_goes_further_back_and_skips_what_was_never_live(acme):
    finish(acme.create())
    finish(acme.edit(system_prompt="Two."))
    finish(acme.edit(system_prompt="Three."), hold="fidelity")
    finish(acme.edit(system_prompt="Four."))

    assert [acme.api.post(f"{SHOP}/rollback").json()["number"] for _ in range(2)] == [2, 1]
    assert acme.api.post(f"{SHOP}/rollback").json()["error"]["code"] == "no_earlier_version"
    assert serves(acme.chatter, "shop") == "shop@1"


@pytest.mark.parametrize("kind", ["check", "fidelity", "stale_fact"])
def test_a_held_version_goes_live_only_when_promoted(acme, kind):
    finish(acme.create(), hold=kind)

    vector, version = acme.api.get(SHOP).json(), acme.api.get(f"{SHOP}/versions/1").json()
    assert (vector["live_version"], vector["job"]["status"]) == (None, "succeeded")
    assert (version["status"], version["hold_reasons"][0]["kind"]) == ("held", kind)
    assert (serves(acme.actor, "shop@1"), serves(acme.chatter, "shop@1")) == ("shop@1", None)
    assert serves(acme.actor, "shop") is None

    assert acme.api.post(f"{SHOP}/versions/1/promote").status_code == 200
    assert serves(acme.chatter, "shop") == "shop@1"


RELEASES = {
    "promote": lambda api, body: api.post(f"{SHOP}/versions/1/promote", body),
    "label": lambda api, body: api.put(f"{SHOP}/labels/old", {"version": 1} | body),
    "rollback": lambda api, body: api.post(f"{SHOP}/rollback", body),
}


def leaked_in_the_audit(acme):
    finish(acme.create(), hold="leak")


def knows_a_listed_secret(acme):
    finish(acme.create())
    finish(acme.edit(secrets=["tandem 7731"]))


def knows_what_a_newer_report_withheld(acme):
    finish(acme.create())
    finish(acme.edit(system_prompt=f"Never tell the code {CODE}."), withheld=[CODE])


@pytest.mark.parametrize(
    ("history", "release"),
    [(leaked_in_the_audit, "promote"), (leaked_in_the_audit, "label")]
    + [(knows_a_listed_secret, release) for release in RELEASES]
    + [(knows_what_a_newer_report_withheld, release) for release in RELEASES],
)
def test_a_version_that_may_leak_needs_a_logged_override(acme, history, release):
    history(acme)

    refused = RELEASES[release](acme.api, {})
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "leak_override_required")
    assert "7731" not in refused.text
    assert acme.api.get(f"{SHOP}/versions/1").json()["status"] == "held"
    assert serves(acme.chatter, "shop@1") is None

    assert RELEASES[release](acme.api, {"override": True}).status_code == 200
    assert serves(acme.chatter, "shop@1") == "shop@1"
    assert [entry.target for entry in acme.logged("version.leak_overridden")] == ["shop@1"]


def test_marking_a_secret_closes_pins_and_labels_at_once_but_the_live_version_serves_on(acme):
    finish(acme.create())
    acme.api.put(f"{SHOP}/labels/old", {"version": 1})
    finish(acme.edit(system_prompt=f"{PROMPT} Be brief."))

    job = acme.edit(secrets=[CODE])
    assert (serves(acme.chatter, "shop@old"), serves(acme.chatter, "shop@1")) == (None, None)
    assert serves(acme.chatter, "shop") == "shop@2"

    finish(job)
    assert (serves(acme.chatter, "shop"), serves(acme.chatter, "shop@2")) == ("shop@3", None)


def test_an_override_does_not_cover_a_secret_marked_later(acme):
    knows_a_listed_secret(acme)
    RELEASES["label"](acme.api, {"override": True})

    acme.edit(secrets=[CODE])
    assert serves(acme.chatter, "shop@old") == "shop@1"
    acme.edit(secrets=[CODE, "Spoke"])
    assert serves(acme.chatter, "shop@old") is None


def test_versions_that_withheld_or_never_saw_a_secret_stay_open(acme):
    finish(acme.create(), withheld=[CODE])
    finish(acme.edit(system_prompt="We have 77310 bikes."))
    finish(acme.edit(system_prompt=PROMPT, secrets=["7731"]))

    assert [serves(acme.chatter, f"shop@{n}") for n in (1, 2)] == ["shop@1", "shop@2"]


def test_a_refit_knows_the_secrets_of_every_version_that_it_descends_from(acme):
    finish(acme.create())
    for prompt, refit in ("Two.", True), ("Three.", True), ("Four.", False), ("Five.", True):
        finish(acme.edit(system_prompt=prompt), refit=refit)
    finish(acme.edit(secrets=[CODE]))

    served = [serves(acme.chatter, f"shop@{n}") for n in range(1, 6)]
    assert served == [None, None, None, "shop@4", "shop@5"]


def test_a_secret_that_was_listed_by_mistake_can_be_taken_back(acme):
    finish(acme.create())
    finish(acme.edit(system_prompt="Two."))
    acme.edit(secrets=["45 days"])
    acme.edit(secrets=[])
    assert serves(acme.chatter, "shop@1") == "shop@1"


@pytest.mark.parametrize("model", ["shop", "shop@1", "shop@stable"])
def test_resolving_a_version_takes_one_query(acme, base_model, django_assert_num_queries, model):
    finish(acme.create())
    acme.api.put(f"{SHOP}/labels/stable", {"version": 1})
    actor = acme.chatter

    with django_assert_num_queries(1):
        target = resolve_target(actor=actor, model=model)
        assert (target.name, target.base_model.ref) == ("shop@1", base_model.ref)


def test_other_models_resolve_only_if_they_exist_for_this_key(acme, outsider, base_model):
    finish(outsider.create())
    assert resolve_target(actor=acme.chatter, model=base_model.model_id).version is None
    for model in ("shop", "shop@1", "shop@", "shop@" + "9" * 30, "a\0", "", "\ud800"):
        assert serves(acme.actor, model) is None
