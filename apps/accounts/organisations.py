"""An organisation's own settings and its audit log. Erasing one is a workflow."""

from django.db import transaction
from django.db.models import QuerySet

from apps.accounts.actors import Actor
from apps.accounts.models import AuditEntry, Organisation, Role
from apps.common.inputs import Input, Title, parse


class _NewOrganisation(Input):
    name: Title


def ensure_organisation(*, name: str) -> Organisation:
    name = parse(_NewOrganisation, {"name": name}).name
    return Organisation.objects.get_or_create(name=name)[0]


@transaction.atomic
def set_judge_consent(*, actor: Actor, allow: bool) -> None:
    """Whether the operator's outside judge model may see this organisation's prompts."""
    actor.require(Role.OWNER)
    actor.organisation.allow_judge = allow
    actor.organisation.save(update_fields=["allow_judge"])
    actor.record("judge.allowed" if allow else "judge.refused", actor.organisation.id)


def list_audit_log(*, actor: Actor) -> QuerySet[AuditEntry]:
    actor.require_organisation_wide(Role.EDITOR)
    return actor.organisation.audit_log.order_by("-id")
