from typing import Any

from django.core.management.base import CommandParser

from apps.vectors import catalogue
from apps.vectors.models import BaseModelEntry
from apps.workflows.management.base import ServiceCommand

_DPO_OPTIONS = {
    "layer": int,
    "alpha": float,
    "epochs": int,
    "learning_rate": float,
    "warmup_steps": int,
}
_ENTRY_OPTIONS = (
    "model_id",
    "revision",
    "inference_url",
    "default",
    "work_scale",
    "question_writer",
)


class Command(ServiceCommand):
    help = "Show or change the catalogue of base models."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="show the entries, and the models that have a preset")
        actions.add_parser("retire", help="take no new jobs on a model").add_argument("model_id")
        change = actions.add_parser("set", help="add a model or change it; what is omitted stays")
        change.add_argument("model_id", help="a Hugging Face id or a folder")
        change.add_argument("--revision", help="a commit or branch; a new one is an upgrade")
        change.add_argument("--inference-url", help="where its inference workers listen")
        change.add_argument("--default", action="store_true", help="for vectors that name no model")
        change.add_argument("--work-scale", type=float, help="multiplies every effort's work")
        change.add_argument("--question-writer", help="a larger local model; empty clears it")
        for name, kind in _DPO_OPTIONS.items():
            change.add_argument(f"--dpo-{name.replace('_', '-')}", dest=name, type=kind)

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        if action == "set":
            dpo = {name: options[name] for name in _DPO_OPTIONS if options[name] is not None}
            given = {name: options[name] for name in _ENTRY_OPTIONS}
            self._show(catalogue.set_base_model(dpo=dpo, **given))
        elif action == "retire":
            catalogue.retire_base_model(model_id=options["model_id"])
        else:
            entries = BaseModelEntry.objects.order_by("model_id", "id")
            for entry in entries:
                self._show(entry)
            for model_id in sorted(catalogue.PRESETS.keys() - {e.model_id for e in entries}):
                self.stdout.write(f"{model_id} (has a preset; add it with `set`)")

    def _show(self, entry: BaseModelEntry) -> None:
        state = "default" if entry.is_default else "offered" if entry.is_current else "retired"
        self.stdout.write(f"{entry.model_id} ({state})")
        details = {
            "id": entry.id,
            "revision": entry.revision,
            "context length": entry.context_length,
            "inference URL": entry.inference_url,
            "work scale": entry.work_scale,
            "question writer": entry.question_writer["id"] if entry.question_writer else "itself",
            "dpo": entry.dpo_preset,
        }
        for name, value in details.items():
            self.stdout.write(f"  {name}: {value}")
