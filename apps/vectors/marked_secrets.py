"""Finding the versions that learned a value before it was marked secret."""

from collections.abc import Iterable

from apps.vectors.models import Findings, Vector, Version
from gpu_worker.protocol.wording import words


def review_versions(vector: Vector) -> None:
    """Flag each version whose prompt holds a secret that was not kept out of its training.

    A secret is a value that is listed now, or that a newer version withheld.
    """
    secrets = _by_wording(vector.recipe.secrets)
    rows = Findings.objects.filter(version__vector=vector).order_by("-version__number")
    fields = ("version", "version__recipe__system_prompt", "withheld", "known_secrets")
    for version_id, prompt, values, known_before in rows.values_list(*fields).iterator(100):
        withheld = _by_wording(values)
        taught = [key for key in secrets if not any(key in other for other in withheld)]
        wording = _wording(prompt) if taught else ""
        known = sorted(secrets[key] for key in taught if key in wording)
        if known != known_before:
            Findings.objects.filter(version=version_id).update(known_secrets=known)
            changes = {"knows_secret": bool(known)}
            if _by_wording(known).keys() - _by_wording(known_before).keys():
                # An override covers only what the owner knew of when giving it.
                changes["leak_overridden"] = False
            Version.objects.filter(pk=version_id).update(**changes)
        secrets = withheld | secrets


def _wording(text: str) -> str:
    """Padded, so that `in` matches whole words only."""
    return f" {' '.join(words(text))} "


def _by_wording(values: Iterable[str]) -> dict[str, str]:
    return {_wording(value): value for value in values}
