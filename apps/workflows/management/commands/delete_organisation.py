from typing import Any

from django.core.management.base import CommandError, CommandParser

from apps.accounts.actors import Actor
from apps.accounts.models import Organisation
from apps.workflows.erase import delete_organisation
from apps.workflows.management.base import ServiceCommand


class Command(ServiceCommand):
    help = "Erase an organisation with its prompts, training data, artifacts, keys and logs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--yes", action="store_true", help="confirm; it cannot be undone")

    def handle(self, *args: Any, name: str, yes: bool, **options: Any) -> None:
        organisation = Organisation.objects.filter(name=name).first()
        if organisation is None:
            raise CommandError(f"There is no organisation named {name}.")
        if not yes:
            count = organisation.vectors.count()
            raise CommandError(f"This would erase {name} and its {count} vectors. Add --yes.")
        delete_organisation(actor=Actor.system(organisation))
        self.stdout.write(f"Erased {name}.")
