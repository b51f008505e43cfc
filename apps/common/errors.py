"""The errors that services raise. Their messages are safe to show, and never quote a prompt."""

import logging

from django import db
from django.http import JsonResponse

logger = logging.getLogger(__name__)


class ServiceError(Exception):
    """`param` names the field at fault, if there is one."""

    status = 400
    type = "invalid_request_error"
    code = "invalid_request"

    def __init__(
        self,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.code
        self.headers = headers or {}

    def response(self) -> JsonResponse:
        """The error in OpenAI's shape."""
        error = {"type": self.type, "message": self.message, "param": self.param, "code": self.code}
        return JsonResponse({"error": error}, status=self.status, headers=self.headers)


class FinalError(ServiceError):
    """Has a status that OpenAI's clients would retry, although waiting will not help."""

    def response(self) -> JsonResponse:
        response = super().response()
        response["x-should-retry"] = "false"
        return response


class Invalid(ServiceError):
    code = "invalid_value"


class Unauthenticated(ServiceError):
    status = 401
    type = "authentication_error"
    code = "invalid_api_key"

    def __init__(self, message: str) -> None:
        super().__init__(message, headers={"WWW-Authenticate": "Bearer"})


class Forbidden(ServiceError):
    status = 403
    type = "permission_error"
    code = "forbidden"


class NotFound(ServiceError):
    status = 404
    code = "not_found"


class MethodNotAllowed(ServiceError):
    status = 405
    code = "method_not_allowed"


class Conflict(FinalError):
    status = 409
    code = "conflict"


class Outdated(ServiceError):
    status = 412
    code = "precondition_failed"


class TooLarge(ServiceError):
    status = 413
    code = "request_too_large"


class QuotaExceeded(FinalError):
    status = 429
    type = "insufficient_quota"
    code = "quota_exceeded"


class Internal(ServiceError):
    status = 500
    type = "server_error"
    code = "internal_error"


class Unavailable(ServiceError):
    status = 503
    type = "server_error"
    code = "unavailable"


def as_service_error(error: Exception) -> ServiceError:
    """What to tell the caller. An unexpected error is logged, and its text is not passed on."""
    if isinstance(error, ServiceError):
        return error
    logger.error("A request failed.", exc_info=error)
    if isinstance(error, db.OperationalError | db.InterfaceError):
        return Unavailable("The database cannot be reached. Try again shortly.")
    return Internal("The service met an error. The operator can find it by the request id.")
