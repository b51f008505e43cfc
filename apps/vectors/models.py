from typing import get_args

from django.db import models
from django.utils import timezone

from apps.accounts.models import Organisation
from apps.common.encryption import EncryptedField
from apps.common.ids import id_field
from gpu_worker.protocol.models import ModelRef
from gpu_worker.protocol.training import CONVERSATION_TOKENS, DpoPreset, Effort, Method


class BaseModelEntry(models.Model):
    """One revision of a base model. An upgrade adds an entry, so older versions keep serving."""

    id = id_field("base")
    model_id = models.CharField(max_length=255)
    revision = models.CharField(max_length=64)
    context_length = models.PositiveIntegerField()
    inference_url = models.CharField(max_length=500)
    dpo = models.JSONField(default=dict, blank=True, help_text="Settings for the paper's method.")
    work_scale = models.FloatField(default=1.0)
    question_writer = models.JSONField(null=True, blank=True, help_text="An id and a revision.")
    is_current = models.BooleanField(default=True, help_text="New jobs train on this revision.")
    is_default = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = "base model"
        constraints = [
            models.UniqueConstraint(fields=["model_id", "revision"], name="one_entry_a_revision"),
            models.UniqueConstraint(
                fields=["model_id"], condition=models.Q(is_current=True), name="one_current_entry"
            ),
            models.UniqueConstraint(
                fields=["is_default"], condition=models.Q(is_default=True), name="one_default_entry"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.model_id} ({self.revision[:8]})"

    @property
    def ref(self) -> ModelRef:
        return ModelRef(id=self.model_id, revision=self.revision)

    @property
    def max_prompt_tokens(self) -> int:
        return self.context_length - CONVERSATION_TOKENS

    @property
    def dpo_preset(self) -> DpoPreset:
        return DpoPreset(**self.dpo)

    @property
    def queue(self) -> str:
        """The Celery queue that this model's training workers read."""
        return f"train-{self.id}"


class TrainingSettings(models.Model):
    base_model = models.ForeignKey(BaseModelEntry, models.PROTECT, related_name="+")
    method = models.CharField(max_length=16, choices=[(name, name) for name in get_args(Method)])
    effort = models.CharField(max_length=16, choices=[(name, name) for name in get_args(Effort)])

    class Meta:
        abstract = True


class Vector(TrainingSettings):
    """Its settings and recipe are those of the newest edit, which need not be the live one."""

    id = id_field("vec")
    organisation = models.ForeignKey(
        Organisation, models.CASCADE, related_name="vectors", db_index=False
    )
    name = models.CharField(max_length=64)
    # The database checks both links at commit, which lets a vector and its parts come and go
    # together.
    recipe = models.ForeignKey("Recipe", models.DO_NOTHING, related_name="+")
    live_version = models.ForeignKey("Version", models.DO_NOTHING, null=True, related_name="+")
    job_count = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organisation", "name"], name="one_name")]
        indexes = [models.Index(fields=["organisation", "id"])]

    def __str__(self) -> str:
        return self.name

    @property
    def etag(self) -> str:
        """Changes with every edit."""
        return self.recipe_id


class Recipe(models.Model):
    """What the owner submitted in one edit. It never changes."""

    id = id_field("edit")
    vector = models.ForeignKey(Vector, models.CASCADE, related_name="recipes")
    system_prompt = EncryptedField()
    questions = EncryptedField()
    secrets = EncryptedField()
    checks = EncryptedField()


class Version(TrainingSettings):
    """A trained vector. Only the fields that say who may use it ever change."""

    vector = models.ForeignKey(Vector, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    recipe = models.ForeignKey(Recipe, models.CASCADE, related_name="+")
    artifact_digest = models.CharField(max_length=64, db_index=True)
    training_data_key = models.CharField(max_length=100, db_index=True)
    failed_checks = models.JSONField(default=list)  # the report's hold reasons
    gap_closed = models.FloatField(null=True)
    refit = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    released = models.BooleanField(default=False)  # has been live or labelled
    knows_secret = models.BooleanField(default=False)  # one marked after it was trained
    leak_overridden = models.BooleanField(default=False)
    replaced_number = models.PositiveIntegerField(null=True)  # where a rollback from it goes

    class Meta:
        constraints = [models.UniqueConstraint(fields=["vector", "number"], name="one_number")]

    def __str__(self) -> str:
        return f"{self.vector.name}@{self.number}"

    @property
    def hold_reasons(self) -> list[dict[str, str]]:
        """Each has a `kind` and a `message`, and quotes nothing of the prompt."""
        if not self.knows_secret:
            return self.failed_checks
        message = "It was trained on a value that has since been marked secret."
        return [*self.failed_checks, {"kind": "leak", "message": message}]

    @property
    def may_leak(self) -> bool:
        return any(reason["kind"] == "leak" for reason in self.hold_reasons)

    @property
    def needs_override(self) -> bool:
        return self.may_leak and not self.leak_overridden

    @property
    def is_live(self) -> bool:
        return self.vector.live_version_id == self.pk

    @property
    def open_to_chat_keys(self) -> bool:
        # A live version that knows a newly marked secret serves until its successor is ready.
        return self.is_live or (self.released and not self.needs_override)

    @property
    def status(self) -> str:
        if self.is_live:
            return "live"
        return "held" if self.hold_reasons and not self.open_to_chat_keys else "ready"


class Findings(models.Model):
    """What a version's job found. Kept apart so that no list of versions decrypts it by chance."""

    version = models.OneToOneField(
        Version, models.CASCADE, primary_key=True, related_name="findings"
    )
    report = EncryptedField()
    withheld = EncryptedField()  # the values that were kept out of its training
    known_secrets = EncryptedField(default=list)  # those that were not, and are secret now


class Label(models.Model):
    vector = models.ForeignKey(Vector, models.CASCADE, related_name="labels", db_index=False)
    name = models.CharField(max_length=64)
    version = models.ForeignKey(Version, models.CASCADE, related_name="labels")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["vector", "name"], name="one_label")]


class LooseObject(models.Model):
    """A key in the object store that perhaps no row refers to, and that is then to be deleted."""

    key = models.CharField(primary_key=True, max_length=100)
    uploads = models.PositiveIntegerField(default=0)  # writers that are about to refer to it
    uploads_expire_at = models.DateTimeField(default=timezone.now)
    noted_at = models.DateTimeField(default=timezone.now)
