"""The shapes of replies. Times are Unix seconds."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AliasPath, BaseModel, BeforeValidator, Field

from apps.api.paging import Page
from gpu_worker.protocol.report import HoldReason, Report
from gpu_worker.protocol.training import Check, Effort, Method, Phase

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def _part(name: str) -> BeforeValidator:
    """Show a related row by one of its fields."""
    return BeforeValidator(lambda row: row and getattr(row, name))


def _unix(time: datetime | int) -> int:
    return int(time.timestamp()) if isinstance(time, datetime) else time


Time = Annotated[int, BeforeValidator(_unix)]
VersionNumber = Annotated[int | None, _part("number")]


class Reply(BaseModel, from_attributes=True, json_schema_serialization_defaults_required=True):
    """Read from a row with `model_validate`."""


class Notice(Reply):
    code: str
    message: str


class _Trained(Reply):
    base_model: Annotated[str, _part("model_id")]
    method: Method
    effort: Effort
    created_at: Time


class Job(_Trained):
    object: Literal["job"] = "job"
    id: str
    vector: Annotated[str, _part("name")]
    kind: Literal["train", "refit", "retrain"]
    status: JobStatus
    version: VersionNumber = Field(description="The version that it made, once it has succeeded.")
    progress: float = Field(ge=0, le=1)
    phase: Annotated[Phase | None, BeforeValidator(lambda phase: phase or None)]
    error: Notice | None = Field(description="Why it failed or was cancelled.")
    promote: bool
    attempt: int
    queue_position: int | None = Field(description="While it is queued; 1 is next.")
    estimated_seconds: float | None = Field(description="Until it ends, where that is known.")
    worker_seconds: float
    started_at: Time | None
    finished_at: Time | None


class JobEvent(Reply):
    object: Literal["job.event"] = "job.event"
    id: int
    type: str
    message: str
    created_at: Time


class LossPoint(Reply):
    step: int
    loss: float


class Vector(_Trained):
    """Its settings are those of the newest edit."""

    object: Literal["vector"] = "vector"
    id: str
    name: str
    live_version: VersionNumber
    labels: Annotated[
        dict[str, int],
        BeforeValidator(lambda rows: {row.name: row.version.number for row in rows}),
        Field(validation_alias="label_rows"),
    ]
    etag: str = Field(description="Changes with every edit. Send it as If-Match.")
    job: Job | None = Field(None, description="The latest job.")
    updated_at: Time


class SubmittedVector(Vector):
    job: Job | None = Field(None, description="The job that was started; null if nothing changed.")
    warnings: list[Notice] = []


class Version(_Trained):
    object: Literal["version"] = "version"
    vector: Annotated[str, _part("name")]
    number: int
    status: Literal["live", "ready", "held"]
    released: bool = Field(validation_alias="open_to_chat_keys", description="Open to chat keys.")
    hold_reasons: list[HoldReason]
    needs_override: bool = Field(description="It may leak, so releasing it takes `override`.")
    labels: Annotated[list[str], BeforeValidator(lambda rows: [row.name for row in rows.all()])]
    base_model_revision: str = Field(validation_alias=AliasPath("base_model", "revision"))
    artifact_digest: str = Field(description="The artifact's SHA-256.")
    refit: bool
    report: Report | None = None


class Prompt(Reply):
    object: Literal["prompt"] = "prompt"
    system_prompt: str
    questions: list[str]
    secrets: list[str]
    checks: list[Check]


class Label(Reply):
    object: Literal["label"] = "label"
    vector: Annotated[str, _part("name")]
    name: str
    version: Annotated[int, _part("number")]


class Deleted(Reply):
    name: str
    deleted: Literal[True] = True


class BaseModelInfo(Reply):
    object: Literal["base_model"] = "base_model"
    id: str = Field(validation_alias="model_id")
    revision: str
    context_length: int
    max_prompt_tokens: int
    default: bool = Field(validation_alias="is_default")


class Key(Reply):
    object: Literal["key"] = "key"
    id: str
    name: str
    scope: Literal["manage", "chat"]
    status: Literal["active", "expired", "revoked"]
    hint: str
    vectors: list[str] | None
    requests_per_minute: int = Field(validation_alias="request_limit")
    tokens_per_minute: int = Field(validation_alias="token_limit")
    created_at: Time
    expires_at: Time | None
    revoked_at: Time | None
    last_used_at: Time | None


class CreatedKey(Key):
    secret: str = Field("", description="Shown only now.")


class Organisation(Reply):
    object: Literal["organisation"] = "organisation"
    id: str
    name: str
    allow_judge: bool
    max_vectors: int
    max_active_jobs: int
    requests_per_minute: int
    tokens_per_minute: int


class AuditEntry(Reply):
    object: Literal["audit_entry"] = "audit_entry"
    id: str
    actor: str
    action: str
    target: str
    details: dict[str, Any]
    created_at: Time


class AuditEntryList(Page[AuditEntry]): ...


class BaseModelList(Page[BaseModelInfo]): ...


class JobEventList(Page[JobEvent]): ...


class JobList(Page[Job]): ...


class KeyList(Page[Key]): ...


class LossPointList(Page[LossPoint]): ...


class VectorList(Page[Vector]): ...


class VersionList(Page[Version]): ...
