"""An organisation's keys, members, audit log and settings."""

from django.conf import settings as django_settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from apps.accounts import keys as key_services
from apps.accounts import members as member_services
from apps.accounts import organisations
from apps.accounts.models import Role
from apps.common.inputs import parse
from apps.dashboard import access
from apps.dashboard.forms.organisation import InvitationForm, KeyForm
from apps.dashboard.views.base import (
    MemberRequest,
    errors_on,
    go,
    key_names,
    member_view,
    paginate,
    posted,
    require_confirmation,
    show,
)
from apps.workflows import erase


@member_view("GET", "POST")
def keys(request: MemberRequest) -> HttpResponse:
    form, secret = KeyForm(**posted(request)), None
    if form.is_valid():
        with errors_on(form):
            _, secret = key_services.create_key(actor=request.actor, data=form.parsed())
            form = KeyForm()
    page = paginate(request, key_services.list_keys(actor=request.actor))
    return show(request, "organisation/keys", page=page, form=form, secret=secret)


@member_view("POST")
def revoke_key(request: MemberRequest, key_id: str) -> HttpResponse:
    key = key_services.revoke_key(actor=request.actor, key_id=key_id)
    return go(request, "keys", note=f"The key {key.name} is revoked.")


@member_view("GET", "POST")
def members(request: MemberRequest) -> HttpResponse:
    actor, form, link = request.actor, InvitationForm(**posted(request)), None
    if form.is_valid():
        with errors_on(form):
            data = parse(member_services.NewInvitation, form.cleaned_data)
            _, token = member_services.invite(actor=actor, data=data)
            form, link = InvitationForm(), access.join_link(access.public_url(request), token)
    return show(
        request,
        "organisation/members",
        page=paginate(request, member_services.list_members(actor=actor)),
        invitations=member_services.list_invitations(actor=actor) if actor.has(Role.OWNER) else [],
        roles=Role.choices,
        form=form,
        link=link,
    )


@member_view("POST")
def revoke_invitation(request: MemberRequest, invitation_id: str) -> HttpResponse:
    member_services.revoke_invitation(actor=request.actor, invitation_id=invitation_id)
    return go(request, "members", note="The invitation is revoked.")


@member_view("POST")
def change_role(request: MemberRequest, membership_id: str) -> HttpResponse:
    member = member_services.change_role(
        actor=request.actor, membership_id=membership_id, role=request.POST.get("role", "")
    )
    return go(request, "members", note=f"{member.user.email} now has the {member.role} role.")


@member_view("POST")
def remove_member(request: MemberRequest, membership_id: str) -> HttpResponse:
    is_leaving = request.user.memberships.filter(pk=membership_id).exists()
    member_services.remove_member(actor=request.actor, membership_id=membership_id)
    if is_leaving:
        return redirect("dashboard:home")
    return go(request, "members", note="The member is removed.")


@member_view("GET")
def audit(request: MemberRequest) -> HttpResponse:
    page = paginate(request, organisations.list_audit_log(actor=request.actor))
    names = key_names(request.actor, (entry.actor for entry in page.items))
    rows = [(entry, names.get(entry.actor)) for entry in page.items]
    return show(request, "organisation/audit", page=page, rows=rows)


@member_view("GET", "POST")
def settings(request: MemberRequest) -> HttpResponse:
    request.actor.require(Role.OWNER)
    if request.method == "POST":
        organisations.set_judge_consent(actor=request.actor, allow="allow_judge" in request.POST)
        return go(request, "settings", note="Saved.")
    return show(request, "organisation/settings", judge=django_settings.JUDGE_MODEL)


@member_view("POST")
def delete(request: MemberRequest) -> HttpResponse:
    request.actor.require(Role.OWNER)
    name = request.actor.organisation.name
    require_confirmation(request, name)
    erase.delete_organisation(actor=request.actor)
    messages.success(request, f"{name} is deleted.")
    return redirect("dashboard:home")
