"""The queue of deliveries: claiming one, recording the attempt, and backing off."""

import random
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.webhooks.models import Delivery, DeliveryStatus

# Seconds before each retry, about 28 hours in all.
RETRY_DELAYS = (5, 60, 300, 1800, 7200, 18_000, 36_000, 36_000)
# A sender that dies leaves its delivery to another after this long.
CLAIM_TIME = timedelta(seconds=60)
KEPT_TIME = timedelta(days=30)
KEPT_ATTEMPTS = 20


def claim(*, except_endpoints: list[str]) -> Delivery | None:
    """The delivery that has been due longest, hidden from other senders for CLAIM_TIME."""
    while True:
        due = Delivery.objects.filter(next_attempt_at__lte=timezone.now())
        waiting = due.exclude(endpoint__in=except_endpoints).order_by("next_attempt_at")
        delivery = waiting.select_related("endpoint").first()
        if delivery is None:
            return None
        # Of two senders that picked the same one, only the first still finds it due.
        if due.filter(pk=delivery.pk).update(next_attempt_at=timezone.now() + CLAIM_TIME):
            return delivery


@transaction.atomic
def record_attempt(*, delivery_id: str, status: int | None, error: str, seconds: float) -> None:
    delivery = Delivery.objects.select_for_update().filter(pk=delivery_id).first()
    if delivery is None:  # its endpoint was deleted meanwhile
        return
    if status is not None and not 200 <= status < 300:
        redirect = " Redirects are not followed." if 300 <= status < 400 else ""
        error = f"The receiver answered {status}.{redirect}"
    now, retries = timezone.now(), len(delivery.attempts)
    attempt = {
        "created_at": int(now.timestamp()),
        "status_code": status,
        "error": error or None,
        "duration_ms": round(seconds * 1000),
    }
    delivery.attempts = [*delivery.attempts, attempt][-KEPT_ATTEMPTS:]
    delivery.next_attempt_at = None
    if not error or delivery.status == DeliveryStatus.DELIVERED:
        delivery.status = DeliveryStatus.DELIVERED
    elif retries < len(RETRY_DELAYS):
        # The jitter keeps a receiver that comes back from getting its whole backlog at once.
        delay = RETRY_DELAYS[retries] * random.uniform(0.9, 1.1)
        delivery.next_attempt_at = now + timedelta(seconds=delay)
    else:
        delivery.status = DeliveryStatus.FAILED
    delivery.save()


def forget_old() -> None:
    Delivery.objects.filter(created_at__lt=timezone.now() - KEPT_TIME).delete()
