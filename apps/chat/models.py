from django.db import models

from apps.accounts.models import Organisation


class Allowance(models.Model):
    """A key's two leaky buckets: how full they were at `measured_at`, in Unix time."""

    holder = models.CharField(primary_key=True, max_length=40)
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="+")
    requests = models.FloatField()
    tokens = models.FloatField()
    measured_at = models.FloatField()


class Counts(models.Model):
    """A UTC day's chat. It names the key and vector in text, so that it outlives them."""

    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    key_id = models.CharField(max_length=40, blank=True)  # empty for the playground
    requests = models.BigIntegerField()
    prompt_tokens = models.BigIntegerField()
    completion_tokens = models.BigIntegerField()

    class Meta:
        abstract = True


class Usage(Counts):
    vector_name = models.CharField(max_length=255)  # a base model's id for unsteered chat

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organisation", "day", "key_id", "vector_name"], name="one_usage"
            )
        ]
        indexes = [models.Index(fields=["organisation", "vector_name", "day", "key_id"])]


class KeyUsage(Counts):
    """`Usage` summed over vectors, so that a chart costs the same however many there are."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organisation", "day", "key_id"], name="one_key_usage")
        ]
