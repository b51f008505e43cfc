import time
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.accounts import members
from apps.accounts.actors import Actor
from apps.accounts.keys import authenticate, list_keys
from apps.accounts.models import ApiKey, Invitation
from apps.accounts.organisations import set_judge_consent
from apps.common.errors import Conflict, Forbidden, Invalid, NotFound
from apps.common.inputs import parse
from apps.vectors import reading
from apps.vectors.resolution import resolve_target
from apps.workflows import erase, release, submit
from tests.support.tenants import PASSWORD, ApiClient, finish


def invite(actor, email="New@Example.com", role="editor"):
    data = parse(members.NewInvitation, {"email": email, "role": role})
    return members.invite(actor=actor, data=data)[1]


@pytest.fixture
def owner(acme):
    return Actor.for_member(acme.member("owner"))


def test_a_key_is_shown_once_stored_hashed_and_can_be_revoked(acme):
    created = acme.api.post("/v1/keys", {"name": "CI", "scope": "manage"}).json()
    secret, api = created.pop("secret"), ApiClient(None)
    headers = {"Authorization": f"bearer {secret}"}

    assert acme.api.get(f"/v1/keys/{created['id']}").json() == created
    assert secret[3:-4] not in str(list(ApiKey.objects.values()))
    assert api.get("/v1/vectors", headers=headers).status_code == 200
    assert acme.api.delete(f"/v1/keys/{created['id']}").json()["last_used_at"] is not None
    refused = api.get("/v1/vectors", headers=headers)
    assert refused.status_code == 401 and "revoked" in refused.text
    assert acme.logged("key.revoked")[0].target == created["id"]


def test_a_key_expires(acme):
    past = acme.api.post("/v1/keys", {"scope": "chat", "expires_at": 1})
    assert past.json()["error"]["param"] == "expires_at"

    api = ApiClient(acme.new_key("manage", name="brief", expires_at=int(time.time()) + 60))
    assert api.get("/v1/vectors").status_code == 200
    ApiKey.objects.filter(name="brief").update(expires_at=timezone.now())
    assert "expired" in api.get("/v1/vectors").json()["error"]["message"]


def test_a_key_can_lower_its_limits_but_not_raise_them(acme):
    body = {"scope": "chat", "requests_per_minute": 5, "tokens_per_minute": 10**9}
    key = acme.api.post("/v1/keys", body).json()
    ceiling = acme.api.get("/v1/organisation").json()["tokens_per_minute"]
    assert (key["requests_per_minute"], key["tokens_per_minute"]) == (5, ceiling)


def test_a_key_limited_to_named_vectors_reaches_nothing_else(acme, base_model):
    finish(acme.create("shop"))
    finish(acme.create("other"))
    secret = acme.new_key("manage", vectors=["shop", "planned"])
    api, actor = ApiClient(secret), authenticate(secret)

    assert [vector["name"] for vector in api.get("/v1/vectors").json()["data"]] == ["shop"]
    assert [job["vector"] for job in api.get("/v1/jobs").json()["data"]] == ["shop"]
    assert api.get("/v1/jobs?vector=other").json()["data"] == []
    assert api.post("/v1/vectors", {"name": "planned", "system_prompt": "Hi"}).status_code == 202
    assert api.post("/v1/vectors", {"name": "other", "system_prompt": "Hi"}).status_code == 403
    assert api.post("/v1/keys", {"scope": "manage"}).status_code == 403
    assert resolve_target(actor=actor, model="shop").name == "shop@1"
    for model in ("other", base_model.model_id):
        with pytest.raises(NotFound):
            resolve_target(actor=actor, model=model)


def test_a_viewer_sees_vectors_but_nothing_of_a_prompt_and_changes_nothing(acme):
    version = finish(acme.create())
    actor = Actor.for_member(acme.member("viewer"))

    assert reading.get_vector(actor=actor, name="shop") == version.vector
    for service, arguments in [
        (reading.read_recipe, {"source": version}),
        (reading.read_report, {"version": version}),
        (reading.read_artifact, {"version": version}),
        (submit.cancel_job, {"job_id": version.job.id}),
        (release.promote_version, {"name": "shop", "number": 1}),
        (erase.delete_vector, {"name": "shop"}),
        (list_keys, {}),
    ]:
        with pytest.raises(Forbidden):
            service(actor=actor, **arguments)


def test_only_an_owner_manages_members_consents_or_erases_the_organisation(acme):
    editor = acme.member("editor")
    for actor in (Actor.for_member(editor), acme.actor):
        for service, arguments in [
            (members.list_invitations, {}),
            (members.change_role, {"membership_id": editor.id, "role": "owner"}),
            (set_judge_consent, {"allow": True}),
            (erase.delete_organisation, {}),
        ]:
            with pytest.raises(Forbidden):
                service(actor=actor, **arguments)


def test_an_invitation_makes_a_member_once(owner):
    replaced, token = invite(owner, role="owner"), invite(owner)
    with pytest.raises(Invalid, match="too short"):
        members.accept_invitation(token=token, password="short")

    member = members.accept_invitation(token=token, password=PASSWORD)

    assert (member.user.email, member.role) == ("new@example.com", "editor")
    assert member.user.check_password(PASSWORD)
    for used in (token, replaced):
        with pytest.raises(NotFound):
            members.accept_invitation(token=used, user=member.user)
    with pytest.raises(Conflict, match="already a member"):
        invite(owner)


def test_an_invitation_cannot_take_over_an_account(owner, outsider):
    invited, stranger = outsider.member("editor").user, outsider.member("viewer").user
    token = invite(owner, invited.email)

    with pytest.raises(Conflict, match="Sign in"):
        members.accept_invitation(token=token, password="another long password")
    with pytest.raises(Forbidden):
        members.accept_invitation(token=token, user=stranger)
    assert members.accept_invitation(token=token, user=invited).organisation == owner.organisation


def test_an_invitation_expires_and_can_be_revoked(owner):
    old = invite(owner, "old@example.com")
    Invitation.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    revoked = invite(owner)
    members.revoke_invitation(
        actor=owner, invitation_id=members.list_invitations(actor=owner)[0].id
    )

    for token in (old, revoked):
        with pytest.raises(NotFound):
            members.get_invitation(token=token)


def test_an_organisation_always_keeps_an_owner(acme, outsider, owner):
    first, second = members.list_members(actor=owner).get(), acme.member("viewer")
    with pytest.raises(Conflict):
        members.remove_member(actor=owner, membership_id=first.id)
    with pytest.raises(Conflict):
        members.change_role(actor=owner, membership_id=first.id, role="editor")
    with pytest.raises(Forbidden):
        members.remove_member(actor=Actor.for_member(second), membership_id=first.id)
    with pytest.raises(NotFound):
        members.remove_member(actor=owner, membership_id=outsider.member("viewer").id)

    members.change_role(actor=owner, membership_id=second.id, role="owner")
    members.remove_member(actor=owner, membership_id=first.id)
    assert list(acme.organisation.memberships.all()) == [second]
