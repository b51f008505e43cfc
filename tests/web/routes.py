"""The API's route table, read from the URL configuration."""

import re
from dataclasses import dataclass

from django.urls import URLResolver, get_resolver

from apps.api.base import not_found

# Valid bodies, so that only permission can refuse a request.
_BODIES = {
    "POST v1/vectors": {"name": "new", "system_prompt": "Hi"},
    "PATCH v1/vectors/<name:name>": {"system_prompt": "Changed."},
    "PUT v1/vectors/<name:name>/labels/<name:label>": {"version": 1},
    "POST v1/keys": {"scope": "manage"},
    "POST v1/webhooks": {"url": "https://example.com/new"},
}
_PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")
CHAT = "v1/chat/completions"


@dataclass(frozen=True)
class Route:
    method: str
    pattern: str

    def __str__(self):
        return f"{self.method} {self.pattern}"

    @property
    def names_an_object(self):
        return "<" in self.pattern or self.pattern == CHAT

    @property
    def template(self):
        return "/" + _PARAMETER.sub(r"{\1}", self.pattern)

    def path(self, values):
        """A parameter that `values` lacks is an error, so a new kind of object must be added."""
        return self.template.format(model=values["name"], **values)

    def call(self, client, values):
        body = _BODIES.get(str(self))
        if self.pattern == CHAT:
            body = {"model": values["name"], "messages": [{"role": "user", "content": "Hi"}]}
        return client.send(self.method, self.path(values), body)


def all_views(resolver=None, prefix=""):
    for entry in (resolver or get_resolver()).url_patterns:
        if isinstance(entry, URLResolver):
            yield from all_views(entry, prefix + str(entry.pattern))
        else:
            yield prefix + str(entry.pattern), entry.callback


def _methods(view):
    if not hasattr(view, "cls"):
        return ["POST"]  # chat's plain view
    return [
        name.upper()
        for name in ("get", "post", "put", "patch", "delete")
        if hasattr(view.cls, name)
    ]


def api_routes():
    return [
        Route(method, pattern)
        for pattern, view in all_views()
        if pattern.lstrip("^").startswith("v1") and view is not not_found
        for method in _methods(view)
    ]
