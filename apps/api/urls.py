from django.urls import include, path, re_path

import apps.common.converters  # noqa: F401
from apps.api.base import not_found

_MODULES = [
    "vectors",
    "versions",
    "jobs",
    "chat_models",
    "usage",
    "keys",
    "webhooks",
    "organisation",
    "docs",
]

urlpatterns = [
    *(path("", include(f"apps.api.{module}")) for module in _MODULES),
    re_path(r"^v1(?:/|$)", not_found),
]
