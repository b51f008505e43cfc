"""Reading vectors and versions. Whatever carries a prompt's content is logged as it is read."""

from collections.abc import Sequence

from django.db.models import QuerySet

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.common.errors import Internal, NotFound, Unavailable
from apps.vectors.models import Findings, Recipe, Vector, Version
from apps.vectors.storage import artifact_store
from gpu_worker.protocol.errors import ArtifactError
from gpu_worker.protocol.report import Report
from gpu_worker.store import StoreUnavailable


def visible_vectors(actor: Actor) -> QuerySet[Vector]:
    """The vectors that the actor may chat with, whatever its role."""
    vectors = Vector.objects.filter(organisation=actor.organisation)
    return vectors if actor.vector_names is None else vectors.filter(name__in=actor.vector_names)


def list_vectors(*, actor: Actor) -> QuerySet[Vector]:
    actor.require(Role.VIEWER)
    return visible_vectors(actor).select_related("base_model", "live_version").order_by("-id")


def get_vector(*, actor: Actor, name: str) -> Vector:
    if vector := list_vectors(actor=actor).filter(name=name).first():
        return vector
    raise _no_such_vector(name)


def lock_vector(*, actor: Actor, name: str) -> Vector:
    """Every change to a vector, its jobs or its versions starts by taking this lock."""
    actor.require(Role.EDITOR)
    # No joins: after waiting for the lock, Postgres would not read the joined rows again.
    if vector := visible_vectors(actor).select_for_update(no_key=True).filter(name=name).first():
        return vector
    raise _no_such_vector(name)


def list_versions(vector: Vector) -> QuerySet[Version]:
    versions = vector.versions.select_related("base_model").prefetch_related("labels")
    return versions.order_by("-number")


def get_version(vector: Vector, number: int) -> Version:
    if version := list_versions(vector).filter(number=number).first():
        return version
    raise NotFound(f"{vector.name} has no version {number}.")


def read_recipe(*, actor: Actor, source: Vector | Version) -> Recipe:
    """The prompt, questions, secrets and checks of a version, or of a vector's newest edit."""
    actor.require(Role.EDITOR)
    actor.record("prompt.read", str(source))
    return source.recipe


def read_reports(*, actor: Actor, versions: Sequence[Version]) -> list[Report]:
    """The reports of versions of one vector, in the same order."""
    actor.require(Role.EDITOR)
    if not versions:
        return []
    reports = dict(Findings.objects.filter(version__in=versions).values_list("version", "report"))
    if len(reports) < len(versions):
        raise _no_such_vector(versions[0].vector.name)  # it was erased a moment ago
    numbers = [version.number for version in versions]
    actor.record("report.read", versions[0].vector.name, versions=numbers)
    return [Report.model_validate(reports[version.pk]) for version in versions]


def read_report(*, actor: Actor, version: Version) -> Report:
    return read_reports(actor=actor, versions=[version])[0]


def read_artifact(*, actor: Actor, version: Version) -> bytes:
    actor.require(Role.EDITOR)
    try:
        artifact = artifact_store().get(version.artifact_digest)
    except StoreUnavailable as error:
        raise Unavailable("The object store cannot be reached. Try again shortly.") from error
    except ArtifactError as error:
        raise Internal(str(error), code="artifact_unreadable") from error
    actor.record("artifact.read", str(version))
    return artifact


def _no_such_vector(name: str) -> NotFound:
    return NotFound(f"There is no vector named {name}.")
