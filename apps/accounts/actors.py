"""Who is acting, and what they may do. Every service takes an Actor and checks it itself."""

from dataclasses import dataclass
from typing import Self

from apps.accounts.models import ApiKey, AuditEntry, Membership, Organisation, Role, Scope
from apps.common.errors import Forbidden


@dataclass(frozen=True)
class Actor:
    organisation: Organisation
    name: str
    role: str | None  # None for a chat key, which may only chat
    key: ApiKey | None = None

    @classmethod
    def for_key(cls, key: ApiKey) -> Self:
        return cls(
            key.organisation, key.id, Role.EDITOR if key.scope == Scope.MANAGE else None, key
        )

    @classmethod
    def for_member(cls, membership: Membership) -> Self:
        return cls(membership.organisation, membership.user.email, membership.role)

    @classmethod
    def system(cls, organisation: Organisation, name: str = "system") -> Self:
        """The service itself, or the operator who is named."""
        return cls(organisation, name, Role.OWNER)

    @property
    def vector_names(self) -> list[str] | None:
        """The only vectors that it may use, or None if it may use all."""
        return self.key.vectors if self.key else None

    def has(self, role: Role) -> bool:
        return self.role in Role.values[Role.values.index(role) :]

    def require(self, role: Role) -> None:
        if self.has(role):
            return
        if self.role is None:
            raise Forbidden("A chat key can only chat. Use a manage key.", code="wrong_scope")
        raise Forbidden(f"This needs the {role} role.")

    def require_organisation_wide(self, role: Role) -> None:
        """For keys, webhooks and logs, through which a limited key would escape its limit."""
        self.require(role)
        if self.vector_names is not None:
            raise Forbidden("This key is limited to named vectors.", code="wrong_scope")

    def record(self, action: str, target: str, **details: object) -> None:
        """Add to the audit log. Nothing given here may quote a prompt."""
        AuditEntry.objects.create(
            organisation=self.organisation,
            actor=self.name,
            action=action,
            target=target,
            details=details,
        )
