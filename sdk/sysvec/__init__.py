"""The client of SysVec, which turns a system prompt into a steering vector."""

from sysvec.client import AsyncSysVec, SysVec
from sysvec.errors import (
    APIConnectionError,
    APIError,
    AuthenticationError,
    BadRequestError,
    ConflictError,
    JobError,
    JobTimeoutError,
    NotFoundError,
    PermissionDeniedError,
    PreconditionFailedError,
    RateLimitError,
    ServerError,
    SysVecError,
    WebhookVerificationError,
)
from sysvec.events import verify_webhook
from sysvec.files import FileError, read_checks, read_prompt, read_questions

__all__ = [
    "APIConnectionError",
    "APIError",
    "AsyncSysVec",
    "AuthenticationError",
    "BadRequestError",
    "ConflictError",
    "FileError",
    "JobError",
    "JobTimeoutError",
    "NotFoundError",
    "PermissionDeniedError",
    "PreconditionFailedError",
    "RateLimitError",
    "ServerError",
    "SysVec",
    "SysVecError",
    "WebhookVerificationError",
    "read_checks",
    "read_prompt",
    "read_questions",
    "verify_webhook",
]
