"""Members, their roles, and the invitations by which they join."""

from datetime import timedelta
from typing import Annotated

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import AfterValidator, Field

from apps.accounts.actors import Actor
from apps.accounts.models import Invitation, Membership, Role, User
from apps.accounts.tokens import hash_token, new_token
from apps.common.errors import Conflict, Forbidden, Invalid, NotFound, QuotaExceeded
from apps.common.inputs import Input, Line

INVITATION_LIFE = timedelta(days=7)
MAX_INVITATIONS = 200
MAX_PASSWORD_LENGTH = 1024


def _email(value: str) -> str:
    value = value.strip().lower()
    try:
        validate_email(value)
    except ValidationError:
        raise ValueError("give an email address") from None
    return value


class NewInvitation(Input):
    email: Annotated[Line, Field(max_length=254), AfterValidator(_email)]
    role: Role


def list_members(*, actor: Actor) -> QuerySet[Membership]:
    actor.require_organisation_wide(Role.VIEWER)
    return actor.organisation.memberships.select_related("user").order_by("id")


def list_invitations(*, actor: Actor) -> QuerySet[Invitation]:
    actor.require(Role.OWNER)
    return actor.organisation.invitations.filter(expires_at__gt=timezone.now()).order_by("-id")


@transaction.atomic
def invite(*, actor: Actor, data: NewInvitation) -> tuple[Invitation, str]:
    """The invitation and its token, shown once. It replaces any earlier one to that address."""
    pending = list_invitations(actor=actor)
    actor.organisation.lock()
    if list_members(actor=actor).filter(user__email=data.email).exists():
        raise Conflict(f"{data.email} is already a member.", param="email")
    actor.organisation.invitations.filter(email=data.email).delete()
    if pending.count() >= MAX_INVITATIONS:
        raise QuotaExceeded(f"{MAX_INVITATIONS} invitations are open. Revoke one first.")
    token = new_token("")
    invitation = actor.organisation.invitations.create(
        email=data.email,
        role=data.role,
        token_hash=hash_token(token),
        expires_at=timezone.now() + INVITATION_LIFE,
    )
    actor.record("invitation.created", data.email, role=data.role)
    return invitation, token


@transaction.atomic
def revoke_invitation(*, actor: Actor, invitation_id: str) -> None:
    invitation = list_invitations(actor=actor).filter(pk=invitation_id).first()
    if invitation is None:
        raise NotFound("There is no such invitation.")
    invitation.delete()
    actor.record("invitation.revoked", invitation.email)


def get_invitation(*, token: str) -> Invitation:
    found = Invitation.objects.filter(token_hash=hash_token(token), expires_at__gt=timezone.now())
    if invitation := found.select_related("organisation").first():
        return invitation
    raise NotFound("This invitation has expired, or has been used or revoked.")


@transaction.atomic
def accept_invitation(*, token: str, user: User | None = None, password: str = "") -> Membership:
    """Join as the signed-in `user`, or, with none, as a new user who has this `password`."""
    get_invitation(token=token).organisation.lock()
    invitation = get_invitation(token=token)  # again, in case it was used while we waited
    if user is None:
        user = _new_user(invitation.email, password)
    elif user.email != invitation.email:
        raise Forbidden(f"This invitation is for {invitation.email}.")
    invitation.delete()
    membership, _ = Membership.objects.get_or_create(
        organisation=invitation.organisation, user=user, defaults={"role": invitation.role}
    )
    Actor.for_member(membership).record("member.joined", user.email, role=membership.role)
    return membership


@transaction.atomic
def change_role(*, actor: Actor, membership_id: str, role: str) -> Membership:
    actor.require(Role.OWNER)
    if role not in Role.values:
        raise Invalid(f"role: choose one of {', '.join(Role.values)}.", param="role")
    membership = _locked_member(actor, membership_id)
    if role != Role.OWNER:
        _keep_an_owner(membership)
    membership.role = role
    membership.save(update_fields=["role"])
    actor.record("member.role_changed", membership.user.email, role=role)
    return membership


@transaction.atomic
def remove_member(*, actor: Actor, membership_id: str) -> None:
    """An owner may remove anyone, and anyone may leave."""
    membership = _locked_member(actor, membership_id)
    if membership.user.email != actor.name:
        actor.require(Role.OWNER)
    _keep_an_owner(membership)
    membership.delete()
    actor.record("member.removed", membership.user.email)


def _new_user(email: str, password: str) -> User:
    # The inviter sees the token too, so it must never open an account that exists.
    if User.objects.filter(email=email).exists():
        raise Conflict(f"Sign in as {email} to accept this invitation.", code="sign_in_first")
    if not 0 < len(password) <= MAX_PASSWORD_LENGTH:
        raise Invalid(
            f"Give a password of 1 to {MAX_PASSWORD_LENGTH} characters.", param="password"
        )
    try:
        validate_password(password, User(email=email))
    except ValidationError as error:
        raise Invalid(" ".join(error.messages), param="password") from None
    return User.objects.create_user(email, password)


def _locked_member(actor: Actor, membership_id: str) -> Membership:
    # Without the lock, two owners could each remove the other.
    actor.organisation.lock()
    if membership := list_members(actor=actor).filter(pk=membership_id).first():
        return membership
    raise NotFound("There is no such member.")


def _keep_an_owner(leaving: Membership) -> None:
    owners = leaving.organisation.memberships.filter(role=Role.OWNER)
    if leaving.role == Role.OWNER and not owners.exclude(pk=leaving.pk).exists():
        raise Conflict("An organisation needs an owner. Make someone else one first.")
