"""The OpenAPI schema, and the interactive page that reads it. Neither needs a key."""

from functools import cache

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_safe
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer
from drf_spectacular.views import SpectacularSwaggerView


@cache
def _schema() -> bytes:
    return OpenApiJsonRenderer().render(SchemaGenerator().get_schema(public=True))


@require_safe
def openapi(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_schema(), "application/json")


urlpatterns = [
    path("openapi.json", openapi, name="openapi"),
    path("docs", SpectacularSwaggerView.as_view(url_name="openapi"), name="api-docs"),
]
