"""Sessions, sign-in and browser protections, for the pages alone: the API pays for none of them."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from axes.middleware import AxesMiddleware
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.messages.middleware import MessageMiddleware
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponse
from django.middleware.common import CommonMiddleware
from django.middleware.security import SecurityMiddleware
from django.utils.decorators import sync_and_async_middleware
from django.utils.deprecation import MiddlewareMixin

Handler = Callable[[HttpRequest], Any]

_SECTIONS = ("", "account", "orgs", "admin")
_POLICY = (
    "default-src 'self'; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
# The admin's theme evaluates Alpine.js expressions and writes inline styles.
_ADMIN_POLICY = (
    f"{_POLICY}; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:"
)


class PolicyMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        is_admin = _section(request) == "admin"
        response["Content-Security-Policy"] = _ADMIN_POLICY if is_admin else _POLICY
        response["Cache-Control"] = "no-store"  # pages hold prompts and new keys
        return response


# Outermost first. Each view checks its own CSRF token, as the admin's views do.
_STACK: list[Callable[[Handler], Handler]] = [
    PolicyMiddleware,
    SecurityMiddleware,
    SessionMiddleware,
    CommonMiddleware,
    AuthenticationMiddleware,
    MessageMiddleware,
    AxesMiddleware,
]


@sync_and_async_middleware
def browser_middleware(get_response: Handler) -> Handler:
    for_pages = get_response
    for middleware in reversed(_STACK):
        for_pages = convert_exception_to_response(middleware(for_pages))

    def route(request: HttpRequest) -> Any:
        return (for_pages if _section(request) in _SECTIONS else get_response)(request)

    return markcoroutinefunction(route) if iscoroutinefunction(get_response) else route


def _section(request: HttpRequest) -> str:
    return request.path_info.removeprefix("/").partition("/")[0]
