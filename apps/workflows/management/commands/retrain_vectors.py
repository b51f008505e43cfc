from typing import Any

from django.core.management.base import CommandError, CommandParser

from apps.jobs.models import Job
from apps.vectors.models import BaseModelEntry
from apps.workflows.management.base import ServiceCommand
from apps.workflows.upgrade import labels_left_behind, retrain_vectors


class Command(ServiceCommand):
    help = "Retrain, from their stored prompts, the vectors left on an older base model."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("model_id", help="the model that was upgraded")
        parser.add_argument("--to", help="another model to move its vectors to")

    def handle(self, *args: Any, model_id: str, to: str | None, **options: Any) -> None:
        if not BaseModelEntry.objects.filter(model_id=model_id).exists():
            raise CommandError(f"{model_id} is not in the catalogue.")
        queued = behind = 0
        for vector, outcome in retrain_vectors(model_id=model_id, to=to):
            behind += 1
            queued += isinstance(outcome, Job)
            self.stdout.write(f"{vector.organisation}/{vector}: {outcome}")
        self.stdout.write(f"{behind} vectors were behind. Queued {queued} jobs.")
        for label in labels_left_behind(model_id=model_id, to=to):
            name = f"{label.vector.organisation}/{label.vector}@{label.name}"
            self.stdout.write(f"{name} still needs the old model: version {label.version.number}.")
