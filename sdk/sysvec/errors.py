"""What the client raises. Catch `SysVecError` for all of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx2

    from sysvec.jobs import Job


class SysVecError(Exception):
    pass


class APIConnectionError(SysVecError):
    """The service could not be reached, or its answer was cut short."""


class JobError(SysVecError):
    """A job that was waited for failed, was cancelled, or outlasted the wait."""

    def __init__(self, job: Job[Any]) -> None:
        endings = {"failed": "failed", "cancelled": "was cancelled"}
        state = endings.get(job.status, f"is still {job.status}")
        reason = f" {job.error.message}" if job.error else ""
        super().__init__(f"The job {job.id} of {job.vector} {state}.{reason}")
        self.job = job


class JobTimeoutError(JobError, TimeoutError):
    """The job carries on."""


class WebhookVerificationError(SysVecError):
    """A delivery was not signed with the endpoint's secret in the last five minutes."""


class APIError(SysVecError):
    """The service refused or failed a request. `param` names the field at fault, if one is."""

    def __init__(self, error: dict[str, Any], response: httpx2.Response) -> None:
        self.message: str = error["message"]
        self.type: str | None = error.get("type")
        self.param: str | None = error.get("param")
        self.code: str | None = error.get("code")
        self.status = response.status_code
        self.request_id = response.headers.get("x-request-id")
        self.retry_after = retry_after(response)
        super().__init__(self.message)


class BadRequestError(APIError):
    pass


class AuthenticationError(APIError):
    pass


class PermissionDeniedError(APIError):
    pass


class NotFoundError(APIError):
    pass


class ConflictError(APIError):
    pass


class PreconditionFailedError(APIError):
    """Someone else changed the vector since the `etag` that was given."""


class RateLimitError(APIError):
    pass


class ServerError(APIError):
    """Also raised for a failure in the middle of a stream, whose `status` is 200."""


_BY_STATUS: dict[int, type[APIError]] = {
    400: BadRequestError,
    401: AuthenticationError,
    403: PermissionDeniedError,
    404: NotFoundError,
    409: ConflictError,
    412: PreconditionFailedError,
    413: BadRequestError,
    429: RateLimitError,
}


def error_from(response: httpx2.Response) -> APIError:
    status = response.status_code
    kind = _BY_STATUS.get(status, ServerError if status >= 500 else APIError)
    try:
        return kind(response.json()["error"], response)
    except (ValueError, LookupError, TypeError):  # a proxy's page, or another service
        message = f"{response.url} answered {status} {response.reason_phrase}."
        return kind({"message": message}, response)


def retry_after(response: httpx2.Response) -> int | None:
    seconds = response.headers.get("retry-after", "")
    return int(seconds) if seconds.isdecimal() else None
