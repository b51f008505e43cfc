from typing import Any, ClassVar

from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models
from django.utils import timezone

from apps.common.ids import id_field


class Role(models.TextChoices):
    """In rising order: each role may do all that the ones before it may."""

    VIEWER = "viewer"  # sees vectors, jobs and usage, but nothing that quotes a prompt
    EDITOR = "editor"  # reads and changes prompts, versions, keys and webhooks
    OWNER = "owner"  # manages members and the organisation itself


class Scope(models.TextChoices):
    MANAGE = "manage"
    CHAT = "chat"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, email: str | None) -> "User":
        return self.get(email=(email or "").lower())

    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=email.lower(), **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, email: str, password: str | None = None) -> "User":
        return self.create_user(email, password, is_staff=True, is_superuser=True)


class User(AbstractBaseUser, PermissionsMixin):
    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    is_staff = models.BooleanField(default=False, help_text="May open the operators' admin.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "email"
    EMAIL_FIELD = "email"

    def clean(self) -> None:
        self.email = self.email.lower()


class Organisation(models.Model):
    id = id_field("org")
    name = models.CharField(max_length=100, unique=True)
    allow_judge = models.BooleanField(
        default=False, help_text="The operator's outside judge model may see its prompts."
    )
    max_vectors = models.PositiveIntegerField(default=1000)
    max_active_jobs = models.PositiveIntegerField(default=200)
    requests_per_minute = models.PositiveIntegerField(default=6000, help_text="For each key.")
    tokens_per_minute = models.PositiveIntegerField(default=2_000_000, help_text="For each key.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return self.name

    def lock(self) -> None:
        """Take turns with other transactions that count or change what it owns."""
        Organisation.objects.select_for_update(no_key=True).filter(pk=self.pk).first()


class Membership(models.Model):
    id = id_field("mem")
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organisation", "user"], name="one_membership")
        ]


class Invitation(models.Model):
    """Deleted when it is accepted or revoked."""

    id = id_field("inv")
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    role = models.CharField(max_length=16, choices=Role)
    token_hash = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField()
    created_at = models.DateTimeField(default=timezone.now, editable=False)


class ApiKey(models.Model):
    id = id_field("key")
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=16, choices=Scope)
    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=16, editable=False)
    vectors = models.JSONField(null=True, blank=True, help_text="Names it may use; null is all.")
    requests_per_minute = models.PositiveIntegerField(null=True, blank=True)
    tokens_per_minute = models.PositiveIntegerField(null=True, blank=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.hint})"

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    @property
    def request_limit(self) -> int:
        """Requests a minute. A key may lower its organisation's limit, but not raise it."""
        ceiling = self.organisation.requests_per_minute
        return min(self.requests_per_minute or ceiling, ceiling)

    @property
    def token_limit(self) -> int:
        ceiling = self.organisation.tokens_per_minute
        return min(self.tokens_per_minute or ceiling, ceiling)


class AuditEntry(models.Model):
    """It names things in text, so that it outlives them. It never quotes a prompt."""

    id = id_field("log")
    organisation = models.ForeignKey(
        Organisation, models.CASCADE, related_name="audit_log", db_index=False
    )
    actor = models.CharField(max_length=254)  # an email address, a key's id, or "system"
    action = models.CharField(max_length=64)
    target = models.CharField(max_length=254)
    details = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        indexes = [models.Index(fields=["organisation", "id"])]
        verbose_name_plural = "audit entries"
