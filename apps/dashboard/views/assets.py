"""Static files, straight from the installed packages."""

from functools import cache

from django.http import HttpRequest, HttpResponseBase, HttpResponseNotFound
from servestatic.middleware import ServeStaticMiddleware


async def serve(request: HttpRequest) -> HttpResponseBase:
    return await _files()(request)


@cache
def _files() -> ServeStaticMiddleware:
    # Called as a view, since as middleware it would stand before every API request too.
    async def not_found(request: HttpRequest) -> HttpResponseBase:
        return HttpResponseNotFound()

    return ServeStaticMiddleware(not_found)
