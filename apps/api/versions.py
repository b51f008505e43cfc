from collections.abc import Sequence

from django.http import HttpResponse
from django.urls import path
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from pydantic import Field, StrictBool

from apps.api import schemas
from apps.api.base import ApiView, operation
from apps.api.paging import NumberedPageQuery, paginate
from apps.common.inputs import Input
from apps.vectors import reading
from apps.vectors.models import Version
from apps.workflows import release

BINARY = "application/octet-stream"


class Release(Input):
    override: StrictBool = Field(
        False, description="Release a version that may leak. The override is logged."
    )


class LabelTarget(Release):
    version: int = Field(ge=1, le=999_999_999, strict=True)


class _VersionView(ApiView):
    def version(self, name: str, number: int) -> Version:
        return reading.get_version(reading.get_vector(actor=self.actor, name=name), number)

    def with_reports(self, versions: Sequence[Version]) -> list[schemas.Version]:
        shown = [schemas.Version.model_validate(version) for version in versions]
        reports = reading.read_reports(actor=self.actor, versions=versions)
        for version, report in zip(shown, reports, strict=True):
            version.report = report
        return shown


class Versions(_VersionView):
    @operation("List versions", query=NumberedPageQuery, responses={200: schemas.VersionList})
    def get(self, name: str, query: NumberedPageQuery) -> schemas.VersionList:
        vector = reading.get_vector(actor=self.actor, name=name)
        page, has_more = paginate(reading.list_versions(vector), query)
        return schemas.VersionList(data=self.with_reports(page), has_more=has_more)


class OneVersion(_VersionView):
    @operation("Read a version", responses={200: schemas.Version})
    def get(self, name: str, number: int) -> schemas.Version:
        """Its report quotes the prompt, so the read is logged."""
        return self.with_reports([self.version(name, number)])[0]


class VersionPrompt(_VersionView):
    @operation("Read the prompt of a version", responses={200: schemas.Prompt})
    def get(self, name: str, number: int) -> schemas.Prompt:
        recipe = reading.read_recipe(actor=self.actor, source=self.version(name, number))
        return schemas.Prompt.model_validate(recipe)


class VersionArtifact(_VersionView):
    @operation("Download an artifact", responses={(200, BINARY): OpenApiTypes.BINARY})
    def get(self, name: str, number: int) -> HttpResponse:
        """A safetensors file. The read is logged."""
        artifact = reading.read_artifact(actor=self.actor, version=self.version(name, number))
        disposition = content_disposition_header(True, f"{name}-{number}.safetensors")
        return HttpResponse(artifact, BINARY, headers={"Content-Disposition": disposition})


class Promotion(_VersionView):
    @operation("Promote a version", body=Release, responses={200: schemas.Version})
    def post(self, name: str, number: int, body: Release) -> schemas.Version:
        version = release.promote_version(
            actor=self.actor, name=name, number=number, override=body.override
        )
        return self.with_reports([version])[0]


class Rollback(_VersionView):
    @operation("Roll back", body=Release, responses={200: schemas.Version})
    def post(self, name: str, body: Release) -> schemas.Version:
        """Makes live again the version that the live one replaced."""
        version = release.roll_back(actor=self.actor, name=name, override=body.override)
        return self.with_reports([version])[0]


class OneLabel(ApiView):
    @operation("Set a label", body=LabelTarget, responses={200: schemas.Label})
    def put(self, name: str, label: str, body: LabelTarget) -> schemas.Label:
        """`name@label` then chats with that version, with chat keys too."""
        row = release.set_label(
            actor=self.actor, name=name, label=label, number=body.version, override=body.override
        )
        return schemas.Label.model_validate(row)

    @operation("Remove a label", responses={200: schemas.Deleted})
    def delete(self, name: str, label: str) -> schemas.Deleted:
        release.remove_label(actor=self.actor, name=name, label=label)
        return schemas.Deleted(name=label)


_VERSION = "v1/vectors/<name:name>/versions/<number:number>"

urlpatterns = [
    path("v1/vectors/<name:name>/versions", Versions.as_view()),
    path(_VERSION, OneVersion.as_view()),
    path(f"{_VERSION}/prompt", VersionPrompt.as_view()),
    path(f"{_VERSION}/artifact", VersionArtifact.as_view()),
    path(f"{_VERSION}/promote", Promotion.as_view()),
    path("v1/vectors/<name:name>/rollback", Rollback.as_view()),
    path("v1/vectors/<name:name>/labels/<name:label>", OneLabel.as_view()),
]
