"""Finding the versions that learned a value before it was marked secret."""

from collections.abc import Iterable

from apps.vectors.models import Findings, Vector, Version
from gpu_worker.protocol.wording import words


def review_versions(vector: Vector) -> None:
    """Flag each version that learned a secret, from its prompt or from the version it refitted.

    A secret is a value that is listed now, or that a newer version withheld.
    """
    secrets = _by_wording(vector.recipe.secrets)
    rows = Findings.objects.filter(version__vector=vector).order_by("-version__number")
    fields = ("version", "version__recipe__system_prompt", "withheld", "known_secrets")
    fields_of_parent = ("version__refit", "version__job__previous")
    reviews = []
    for row in rows.values_list(*fields, *fields_of_parent).iterator(100):
        version_id, prompt, values, known_before, refit, previous_id = row
        withheld = _by_wording(values)
        taught = {k: v for k, v in secrets.items() if not any(k in other for other in withheld)}
        wording = _wording(prompt) if taught else ""
        own = {key for key in taught if key in wording}
        reviews.append((version_id, previous_id if refit else None, taught, own, known_before))
        secrets = withheld | secrets

    learned: dict[int | None, set[str]] = {}
    for version_id, parent_id, taught, own, known_before in reversed(reviews):
        learned[version_id] = own | (taught.keys() & learned.get(parent_id, ()))
        _record(version_id, sorted(taught[key] for key in learned[version_id]), known_before)


def _record(version_id: int, known: list[str], known_before: list[str]) -> None:
    if known != known_before:
        Findings.objects.filter(version=version_id).update(known_secrets=known)
        changes = {"knows_secret": bool(known)}
        if _by_wording(known).keys() - _by_wording(known_before).keys():
            # An override covers only what the owner knew of when giving it.
            changes["leak_overridden"] = False
        Version.objects.filter(pk=version_id).update(**changes)


def _wording(text: str) -> str:
    """Padded, so that `in` matches whole words only."""
    return f" {' '.join(words(text))} "


def _by_wording(values: Iterable[str]) -> dict[str, str]:
    return {_wording(value): value for value in values}
