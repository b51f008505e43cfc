import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from apps.accounts.models import User
from apps.accounts.organisations import ensure_organisation
from apps.common.errors import Conflict
from apps.dashboard import access
from tests.dashboard.routes import signed_in
from tests.support.tenants import PASSWORD

NEW_PASSWORD = {"new_password1": "another long password", "new_password2": "another long password"}


def sign_in(email, password=PASSWORD, **options):
    return Client(**options).post("/account/sign-in", {"username": email, "password": password})


def landing(client, url):
    return client.get(url, follow=True).redirect_chain[-1][0]


def test_the_welcome_link_works_once_and_opens_every_organisation(web):
    link, browser = access.welcome_link(""), Client()
    assert landing(browser, link) == "/orgs/new"
    assert Client().get(link).status_code == 404
    later = ensure_organisation(name="made by create-key")
    assert landing(browser, link) == f"/orgs/{later.id}/vectors"
    assert browser.get("/admin/").status_code == 200


def test_the_local_operator_opens_no_organisation_in_production(acme, settings):
    browser = Client()
    browser.get(access.welcome_link(""))
    settings.EMBEDDED = False
    assert browser.get(f"/orgs/{acme.organisation.id}/vectors").status_code == 404
    assert browser.post("/orgs/new", {"name": "mine"}).status_code == 403


@pytest.mark.parametrize(
    "token", ["", "1.", "1.abc-def", pytest.param("9" * 5000 + ".x", id="huge"), "\0.x"]
)
def test_a_made_up_link_is_refused(web, token):
    access.welcome_link("")
    for path in ("/account/enter", "/account/join"):
        assert Client().get(path, {"token": token}).status_code == 404


def test_wrong_passwords_pause_signing_in_whatever_the_letter_case(acme, monkeypatch):
    acme.member()
    spellings = ["owner@acme.test", "Owner@acme.test", "OWNER@ACME.TEST", " owner@Acme.test"]
    for email in spellings:
        assert "do not match" in sign_in(email, "wrong").text
    assert sign_in("ｏwner@acme.test", "wrong").status_code == 429
    locked = sign_in("owner@acme.test")
    assert (locked.status_code, "paused for 15 min" in locked.text) == (429, True)
    assert sign_in("owner@acme.test", REMOTE_ADDR="192.0.2.1").status_code == 302

    later = timezone.now() + timedelta(minutes=16)
    monkeypatch.setattr("axes.handlers.proxy.now", lambda: later)
    assert sign_in("owner@acme.test").status_code == 302


def test_signing_in_never_leads_to_another_site(acme):
    acme.member()
    fields = {"username": "owner@acme.test", "password": PASSWORD, "next": "https://example.com/"}
    assert Client().post("/account/sign-in", fields).url == "/"


def test_an_invited_teammate_chooses_a_password_and_gets_the_role(acme, owner):
    invited = {"email": "Sam@Acme.test", "role": "viewer"}
    page = owner.post(f"/orgs/{acme.organisation.id}/members", invited).text
    link, browser = re.search(r"/account/join\?token=\w+", page)[0], Client()
    assert "too common" in browser.post(link, {"password": "password"}).text
    assert browser.post(link, {"password": PASSWORD}, follow=True).status_code == 200
    assert User.objects.get(email="sam@acme.test").memberships.get().role == "viewer"
    assert Client().get(link).status_code == 404


def test_an_invitation_never_opens_an_existing_account(acme):
    member = acme.member()
    link = access.invitation_link("", organisation_name="second", email=member.user.email)
    assert "Sign in as owner@acme.test" in Client().post(link, {"password": "taken over 123"}).text
    assert signed_in(member.user).post(link).status_code == 302
    assert member.user.memberships.count() == 2


def test_an_operators_link_shuts_out_whoever_held_the_account_before(acme):
    earlier = signed_in(acme.member(email="ops@corp.test").user)
    link = access.invitation_link(
        "", organisation_name="corp", email="ops@corp.test", operator=True
    )
    assert earlier.get("/admin/").status_code == 302
    assert sign_in("ops@corp.test").status_code == 200

    browser = Client()
    assert "signs you in as ops@corp.test" in Client().get(link).text  # a chat's preview of it
    assert browser.post(link).url == "/account/password"
    assert Client().post(link).status_code == 404
    browser.post("/account/password", NEW_PASSWORD)
    assert browser.get("/admin/").status_code == 200
    assert sign_in("ops@corp.test", NEW_PASSWORD["new_password1"]).status_code == 302


def test_a_deactivated_user_gets_no_link_that_would_not_open(web):
    User.objects.create_user("gone@acme.test", PASSWORD, is_active=False)
    with pytest.raises(Conflict, match="deactivated"):
        access.recovery_link("", email="gone@acme.test")
    assert User.objects.get().check_password(PASSWORD)


def test_changing_a_password_takes_the_old_one(owner):
    assert owner.post("/account/password", NEW_PASSWORD).status_code == 200
    assert owner.post("/account/password", NEW_PASSWORD | {"old_password": PASSWORD}).url == "/"


def test_the_api_takes_no_session(owner):
    response = owner.get("/v1/vectors")
    assert (response.status_code, response.get("Content-Security-Policy")) == (401, None)
