from django.db import models
from django.utils import timezone

from apps.accounts.models import Organisation
from apps.common.encryption import EncryptedField
from apps.common.ids import id_field


class Endpoint(models.Model):
    id = id_field("wh")
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="webhooks")
    url = EncryptedField()  # many receivers put a credential in the path
    secret = EncryptedField()
    events = models.JSONField(null=True)  # null is every event, future ones included
    created_at = models.DateTimeField(default=timezone.now, editable=False)


class DeliveryStatus(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Delivery(models.Model):
    """One event for one endpoint. Its id is the `webhook-id`, the same in every attempt."""

    id = id_field("msg")
    # With a constraint, deleting an endpoint could undo the job whose event was being queued.
    endpoint = models.ForeignKey(
        Endpoint, models.CASCADE, related_name="deliveries", db_index=False, db_constraint=False
    )
    event_type = models.CharField(max_length=32)
    payload = models.TextField()  # the exact text that is signed and sent
    status = models.CharField(max_length=16, choices=DeliveryStatus, default=DeliveryStatus.PENDING)
    attempts = models.JSONField(default=list)  # created_at, status_code, error, duration_ms
    next_attempt_at = models.DateTimeField(null=True, default=timezone.now)
    created_at = models.DateTimeField(default=timezone.now, editable=False, db_index=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["endpoint", "id"]),
            models.Index(
                fields=["next_attempt_at"],
                condition=models.Q(next_attempt_at__isnull=False),
                name="due_deliveries",
            ),
        ]
