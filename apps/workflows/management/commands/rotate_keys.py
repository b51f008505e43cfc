from collections import Counter
from typing import Any

from django.core.management.base import CommandError

from apps.workflows.management.base import ServiceCommand
from apps.workflows.rotation import rotate_keys


class Command(ServiceCommand):
    help = "Encrypt everything again with the first of SYSVEC_PROMPT_KEYS and SYSVEC_ARTIFACT_KEYS."

    def handle(self, *args: Any, **options: Any) -> None:
        counts: Counter[str] = Counter()
        for place, outcome in rotate_keys():
            counts[outcome] += 1
            if outcome == "unreadable":
                self.stderr.write(f"No configured key decrypts {place}.")
        self.stdout.write(f"Rotated {counts['rotated']}; {counts['current']} were up to date.")
        if counts["unreadable"]:
            raise CommandError(f"{counts['unreadable']} could not be read. Keep the old keys.")
