"""Getting into the dashboard: one-time links, and the organisations that a user may open."""

import re
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from apps.accounts import members
from apps.accounts.actors import Actor
from apps.accounts.models import Membership, Organisation, Role, User
from apps.accounts.organisations import ensure_organisation
from apps.common.errors import Conflict, NotFound
from apps.common.inputs import parse

LOCAL_OPERATOR = "operator@localhost"
_USED_LINK = "This link has been used or has expired."


class _LinkTokens(PasswordResetTokenGenerator):
    """A token lasts until its user next signs in or changes password, and three days at most."""

    key_salt = "sysvec.sign_in_link"

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        # Django's own drops the microseconds, so a link used within a second would work twice.
        return f"{super()._make_hash_value(user, timestamp)}{user.last_login}"


def welcome_link(base_url: str) -> str:
    """A one-time link that signs in whoever runs the embedded service."""
    user = User.objects.filter(email=LOCAL_OPERATOR).first()
    return _sign_in_link(base_url, user or User.objects.create_superuser(LOCAL_OPERATOR))


@transaction.atomic
def invitation_link(
    base_url: str, *, organisation_name: str, email: str, operator: bool = False
) -> str:
    """A link that makes `email` an owner of the organisation, which is created if needed."""
    invitee = parse(members.NewInvitation, {"email": email, "role": Role.OWNER})
    actor = Actor.system(ensure_organisation(name=organisation_name), "operator")
    if not operator:
        return join_link(base_url, members.invite(actor=actor, data=invitee)[1])
    user, _ = User.objects.update_or_create(
        email=invitee.email, defaults={"is_staff": True, "is_superuser": True}
    )
    Membership.objects.update_or_create(
        organisation=actor.organisation, user=user, defaults={"role": Role.OWNER}
    )
    actor.record("member.joined", user.email, role=Role.OWNER)
    # Nobody has proved that an existing account belongs to its address, so its password goes.
    return recovery_link(base_url, email=user.email)


def recovery_link(base_url: str, *, email: str) -> str:
    """End the user's sessions and password, and give a link with which to choose a new one."""
    user = User.objects.filter(email=email.strip().lower()).first()
    if user is None:
        raise NotFound(f"There is no user {email}.", param="email")
    if not user.is_active:
        raise Conflict(f"{user.email} is deactivated. Activate the user in the admin first.")
    user.set_unusable_password()
    user.save(update_fields=["password"])
    return _sign_in_link(base_url, user)


def join_link(base_url: str, token: str) -> str:
    return _link(base_url, "dashboard:join", token)


def user_of_link(token: str) -> User:
    user_id, _, signature = token.partition(".")
    if not re.fullmatch("[0-9]{1,18}", user_id):
        raise NotFound(_USED_LINK)
    user = User.objects.filter(is_active=True, pk=user_id).first()
    if user is None or not _LinkTokens().check_token(user, signature):
        raise NotFound(_USED_LINK)
    return user


def spend_link(user: User) -> None:
    # Of two requests with one link, only the first finds the time unchanged.
    unchanged = User.objects.filter(pk=user.pk, last_login=user.last_login)
    if not unchanged.update(last_login=timezone.now()):
        raise NotFound(_USED_LINK)


def is_local_operator(user: User) -> bool:
    return settings.EMBEDDED and user.is_superuser and user.email == LOCAL_OPERATOR


def actors_of(user: User) -> list[Actor]:
    """The user in each organisation that they may open, newest organisation first."""
    if is_local_operator(user):  # who holds the data folder, and so every key
        return [Actor.system(found, user.email) for found in Organisation.objects.order_by("-id")]
    memberships = user.memberships.select_related("organisation").order_by("-organisation_id")
    return [Actor.for_member(membership) for membership in memberships]


def public_url(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")


def attempted_email(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """What the sign-in throttle counts by. Another letter case must not earn more tries."""
    given = credentials or request.POST
    email = (given.get("username") or given.get("email") or "")[:255]
    return User.normalize_username(email).strip().lower()[:255]


def _sign_in_link(base_url: str, user: User) -> str:
    return _link(base_url, "dashboard:enter", f"{user.pk}.{_LinkTokens().make_token(user)}")


def _link(base_url: str, route: str, token: str) -> str:
    return f"{base_url.rstrip('/')}{reverse(route)}?{urlencode({'token': token})}"
