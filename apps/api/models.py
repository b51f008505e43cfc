from django.db import models
from django.utils import timezone

from apps.accounts.models import Organisation


class StoredReply(models.Model):
    """The reply to a request that had an Idempotency-Key. Only a repeat of it can decrypt it."""

    id = models.CharField(primary_key=True, max_length=64)
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="+")
    reply = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
