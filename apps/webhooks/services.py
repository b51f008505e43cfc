"""Webhook endpoints, and the events queued for them."""

import base64
import json
import secrets
from collections.abc import Mapping
from typing import Annotated, Literal

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from apps.accounts.actors import Actor
from apps.accounts.models import Organisation, Role
from apps.common.errors import Conflict, Invalid, NotFound, QuotaExceeded
from apps.common.inputs import Input
from apps.webhooks.addresses import RefusedTarget, parse_target
from apps.webhooks.models import Delivery, DeliveryStatus, Endpoint

MAX_ENDPOINTS = 16

EventType = Literal[
    "job.started",
    "job.succeeded",
    "job.failed",
    "job.cancelled",
    "version.ready",
    "version.held",
    "version.promoted",
]


class NewEndpoint(Input):
    url: str = Field(min_length=1, max_length=2000, examples=["https://example.com/sysvec"])
    events: Annotated[list[EventType], Field(min_length=1, max_length=100)] | None = Field(
        None, description="The only events to send. Omit it to get all."
    )


def emit(*, organisation: Organisation, event_type: EventType, data: Mapping[str, object]) -> None:
    """Queue an event. Call it in the transaction of the change, so that both or neither happen."""
    Delivery.objects.bulk_create(
        _delivery(endpoint, event_type, data)
        for endpoint in organisation.webhooks.only("organisation", "events")
        if endpoint.events is None or event_type in endpoint.events
    )


def list_endpoints(*, actor: Actor) -> QuerySet[Endpoint]:
    actor.require_organisation_wide(Role.EDITOR)
    return actor.organisation.webhooks.order_by("-id")


def get_endpoint(*, actor: Actor, webhook_id: str) -> Endpoint:
    if endpoint := list_endpoints(actor=actor).filter(pk=webhook_id).first():
        return endpoint
    raise NotFound("There is no such webhook.")


@transaction.atomic
def create_endpoint(*, actor: Actor, data: NewEndpoint) -> Endpoint:
    endpoints = list_endpoints(actor=actor)
    try:
        target = parse_target(data.url.strip())
    except RefusedTarget as refusal:
        raise Invalid(f"url: {refusal}", param="url") from None
    actor.organisation.lock()
    if endpoints.count() >= MAX_ENDPOINTS:
        raise QuotaExceeded(f"An organisation may have {MAX_ENDPOINTS} webhooks. Delete one first.")
    endpoint = actor.organisation.webhooks.create(
        url=str(target),
        secret="whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(),
        events=data.events and sorted(set(data.events)),
    )
    actor.record("webhook.created", endpoint.id, host=target.raw_host.decode("ascii"))
    return endpoint


@transaction.atomic
def delete_endpoint(*, actor: Actor, webhook_id: str) -> None:
    get_endpoint(actor=actor, webhook_id=webhook_id).delete()
    actor.record("webhook.deleted", webhook_id)


def send_test(*, actor: Actor, webhook_id: str) -> Delivery:
    endpoint = get_endpoint(actor=actor, webhook_id=webhook_id)
    # A test that still waits is sent now instead, so that tests cannot pile up.
    waiting = endpoint.deliveries.filter(event_type="webhook.test", status=DeliveryStatus.PENDING)
    delivery = waiting.first() or _delivery(endpoint, "webhook.test", {"id": endpoint.id})
    delivery.next_attempt_at = timezone.now()
    delivery.save()
    return delivery


def list_deliveries(*, actor: Actor, webhook_id: str) -> QuerySet[Delivery]:
    return get_endpoint(actor=actor, webhook_id=webhook_id).deliveries.order_by("-id")


@transaction.atomic
def retry_delivery(*, actor: Actor, webhook_id: str, delivery_id: str) -> Delivery:
    """Make one more attempt now, without waiting for the schedule."""
    deliveries = list_deliveries(actor=actor, webhook_id=webhook_id)
    delivery = deliveries.select_for_update().filter(pk=delivery_id).first()
    if delivery is None:
        raise NotFound("There is no such delivery.")
    if delivery.status == DeliveryStatus.DELIVERED:
        raise Conflict("This event has been delivered already.")
    delivery.status, delivery.next_attempt_at = DeliveryStatus.PENDING, timezone.now()
    delivery.save(update_fields=["status", "next_attempt_at"])
    return delivery


def _delivery(endpoint: Endpoint, event_type: str, data: Mapping[str, object]) -> Delivery:
    payload = {"type": event_type, "timestamp": timezone.now().isoformat(), "data": data}
    return Delivery(endpoint=endpoint, event_type=event_type, payload=json.dumps(payload))
