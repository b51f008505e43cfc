"""API keys: making, revoking and recognising them."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import Field

from apps.accounts.actors import Actor
from apps.accounts.models import ApiKey, Role
from apps.accounts.tokens import hash_token, new_token
from apps.common.errors import Invalid, NotFound, QuotaExceeded, Unauthenticated
from apps.common.inputs import Input, Title, VectorName
from apps.common.queries import one_or_none

MAX_ACTIVE_KEYS = 1000

_PREFIX = "sv-"
_LAST_USED_PRECISION = timedelta(minutes=5)
_YEAR_3000 = 32_503_680_000
_KEYS = ApiKey.objects.select_related("organisation")

PerMinute = Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]


class NewKey(Input):
    name: Title = "Unnamed key"
    scope: Literal["manage", "chat"]
    vectors: Annotated[list[VectorName], Field(min_length=1, max_length=100)] | None = Field(
        None, description="The only vectors that the key may use. Omit it to allow all."
    )
    expires_at: Annotated[int, Field(ge=0, le=_YEAR_3000, strict=True)] | None = Field(
        None, description="Unix time, in seconds."
    )
    requests_per_minute: PerMinute | None = None
    tokens_per_minute: PerMinute | None = None


def authenticate(token: str) -> Actor:
    key = one_or_none(_KEYS.filter(secret_hash=hash_token(token)))
    if key is None:
        raise Unauthenticated("This API key is not known.")
    if key.status != "active":
        raise Unauthenticated(f"This API key is {key.status}.")
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > _LAST_USED_PRECISION:
        ApiKey.objects.filter(pk=key.pk).update(last_used_at=now)
    return Actor.for_key(key)


def authenticate_header(authorization: str | None) -> Actor:
    scheme, _, token = (authorization or "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated("Send your API key in the header `Authorization: Bearer KEY`.")
    return authenticate(token.strip())


def list_keys(*, actor: Actor) -> QuerySet[ApiKey]:
    actor.require_organisation_wide(Role.EDITOR)
    return actor.organisation.keys.order_by("-id")


def get_key(*, actor: Actor, key_id: str) -> ApiKey:
    if key := list_keys(actor=actor).filter(pk=key_id).first():
        return key
    raise NotFound("There is no such key.")


@transaction.atomic
def create_key(*, actor: Actor, data: NewKey) -> tuple[ApiKey, str]:
    """The key and its secret, which is not stored and so cannot be shown again."""
    active = list_keys(actor=actor).filter(
        Q(expires_at=None) | Q(expires_at__gt=timezone.now()), revoked_at=None
    )
    expires_at = None if data.expires_at is None else datetime.fromtimestamp(data.expires_at, UTC)
    if expires_at and expires_at <= timezone.now():
        raise Invalid("expires_at: give a time in the future.", param="expires_at")
    actor.organisation.lock()
    if active.count() >= MAX_ACTIVE_KEYS:
        raise QuotaExceeded(f"An organisation may have {MAX_ACTIVE_KEYS} keys. Revoke one first.")
    secret = new_token(_PREFIX)
    key = ApiKey.objects.create(
        organisation=actor.organisation,
        secret_hash=hash_token(secret),
        hint=f"{_PREFIX}...{secret[-4:]}",
        expires_at=expires_at,
        **data.model_dump(exclude={"expires_at"}),
    )
    actor.record("key.created", key.id, scope=key.scope, vectors=key.vectors)
    return key, secret


@transaction.atomic
def revoke_key(*, actor: Actor, key_id: str) -> ApiKey:
    key = get_key(actor=actor, key_id=key_id)
    if key.revoked_at is None:
        key.revoked_at = timezone.now()
        key.save(update_fields=["revoked_at"])
        actor.record("key.revoked", key.id)
    return key
