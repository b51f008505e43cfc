"""What every route shares: authentication, JSON, errors, idempotency and the schema."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.text import slugify
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from pydantic import BaseModel
from pydantic_core import from_json, to_json
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import JSONParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.accounts.actors import Actor
from apps.accounts.keys import authenticate_header
from apps.accounts.models import Role
from apps.api.idempotency import MAX_KEY_LENGTH, run_once
from apps.common import errors
from apps.common.inputs import parse

# Brackets and commas bound the objects that parsing makes, each far larger than its text.
MAX_JSON_ITEMS = 250_000


class ErrorDetail(BaseModel):
    type: str
    message: str
    param: str | None
    code: str | None


class Error(BaseModel):
    error: ErrorDetail


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor]:
        return None, authenticate_header(request.headers.get("Authorization"))


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = KeyAuthentication
    name = "apiKey"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class AlwaysJson(BaseContentNegotiation):
    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class ApiView(APIView):
    # No docstring: the schema would show it on every route. `role = None` admits chat keys.
    role: Role | None = Role.EDITOR
    actor: Actor

    authentication_classes = [KeyAuthentication]
    permission_classes = []
    content_negotiation_class = AlwaysJson
    parser_classes = [JSONParser]
    renderer_classes = [JSONRenderer]
    metadata_class = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.actor = request.auth  # type: ignore[assignment]
        if self.role:
            self.actor.require(self.role)

    def handle_exception(self, error: Exception) -> Any:
        if isinstance(error, exceptions.MethodNotAllowed):
            error = errors.MethodNotAllowed(f"This route takes {', '.join(self.allowed_methods)}.")
        elif isinstance(error, RequestDataTooBig | TooManyFieldsSent):
            error = errors.TooLarge("The request is too large.")
        return errors.as_service_error(error).response()

    @property
    def default_response_headers(self) -> dict[str, str]:
        # Replies hold prompts and keys.
        return super().default_response_headers | {"Cache-Control": "no-store"}


def reply(
    body: BaseModel, status: int = 200, headers: Mapping[str, str] | None = None
) -> HttpResponse:
    return HttpResponse(to_json(body), "application/json", status, headers=dict(headers or {}))


def operation(
    summary: str,
    *,
    responses: Mapping[Any, Any],
    body: type[BaseModel] | None = None,
    query: type[BaseModel] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Callable[[Callable[..., Any]], Callable[..., HttpResponseBase]]:
    """Describe a view's method in the schema, and pass it `body` and `query`, validated.

    The method takes no request. It returns a model, which is sent with status 200, or a response.
    """

    def decorate(method: Callable[..., Any]) -> Callable[..., HttpResponseBase]:
        writes = method.__name__ != "get"

        @wraps(method)
        def handle(view: ApiView, request: Request, **arguments: Any) -> HttpResponseBase:
            def respond() -> HttpResponse:
                if body:
                    arguments["body"] = parse(body, _read_json(request._request))
                if query:
                    arguments["query"] = parse(query, request.query_params.dict())
                result = method(view, **arguments)
                return reply(result) if isinstance(result, BaseModel) else result

            return run_once(view.actor, request._request, respond) if writes else respond()

        described = dict(headers or {})
        if writes:
            described["Idempotency-Key"] = (
                f"Up to {MAX_KEY_LENGTH} characters. For a day, a repeat gets the first reply."
            )
        parameters = [
            OpenApiParameter(name, str, OpenApiParameter.HEADER, description=text)
            for name, text in described.items()
        ]
        return extend_schema(
            operation_id=slugify(summary).replace("-", "_"),
            summary=summary,
            request=body,
            parameters=parameters + _query_parameters(query),
            responses={**responses, "default": OpenApiResponse(Error, "A refusal or a failure.")},
        )(handle)

    return decorate


def _read_json(request: HttpRequest) -> object:
    text = request.body.removeprefix(b"\xef\xbb\xbf") or b"{}"
    if sum(map(text.count, (b",", b"[", b"{"))) > MAX_JSON_ITEMS:
        raise errors.TooLarge(f"The request has more than {MAX_JSON_ITEMS} commas and brackets.")
    try:
        # Unlike the standard parser, this one limits nesting and refuses lone surrogates.
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        message = f"The request body is not valid JSON: {error}."
        raise errors.Invalid(message, code="invalid_json") from None


def _query_parameters(query: type[BaseModel] | None) -> list[OpenApiParameter]:
    if query is None:
        return []
    schema = query.model_json_schema()
    return [
        OpenApiParameter(
            name,
            field.get("anyOf", [field])[0],  # a query cannot say null
            required=name in schema.get("required", ()),
            description=field.get("description", ""),
        )
        for name, field in schema["properties"].items()
    ]


@csrf_exempt
def not_found(request: HttpRequest) -> HttpResponse:
    return errors.NotFound("There is no such route. The routes are listed at /docs.").response()
