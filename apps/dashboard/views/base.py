"""What the views share: finding the actor, rendering, paging and showing a service's errors."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods

from apps.accounts.actors import Actor
from apps.accounts.models import Role, User
from apps.common.errors import Forbidden, Invalid, NotFound, ServiceError, as_service_error
from apps.common.ids import ID_PATTERN
from apps.dashboard import access
from apps.dashboard.views.errors import error_page

PAGE_SIZE = 25
_NUMBER = "[0-9]{1,9}"

View = Callable[..., HttpResponseBase]


class MemberRequest(HttpRequest):
    user: User
    actor: Actor
    actors: list[Actor]


def page_view(*methods: str) -> Callable[[View], View]:
    """A view that checks CSRF tokens and shows the errors of the services that it calls."""

    def decorate(view: View) -> View:
        @wraps(view)
        def showing_errors(request: HttpRequest, **parts: Any) -> HttpResponseBase:
            try:
                return view(request, **parts)
            except Exception as error:
                return _failure(request, as_service_error(error))

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        showing_errors.methods = methods  # type: ignore[attr-defined]
        return require_http_methods(allowed)(csrf_protect(showing_errors))

    return decorate


def member_view(*methods: str) -> Callable[[View], View]:
    """A view within an organisation. It sets `request.actor`, whose role the services check."""

    def decorate(view: View) -> View:
        @wraps(view)
        def as_member(request: MemberRequest, org: str, **parts: Any) -> HttpResponseBase:
            request.actors = access.actors_of(request.user)
            actor = next((each for each in request.actors if each.organisation.id == org), None)
            if actor is None:
                raise NotFound("There is no such organisation, or you are not a member of it.")
            request.actor = actor
            return view(request, **parts)

        return page_view(*methods)(login_required(as_member))

    return decorate


def show(request: MemberRequest, template: str, **context: Any) -> HttpResponse:
    actor = request.actor
    if request.session.get("organisation") != actor.organisation.id:
        request.session["organisation"] = actor.organisation.id  # where `/` leads next time
    frame = {
        "actor": actor,
        "actors": request.actors,
        "org": actor.organisation.id,
        "can_edit": actor.has(Role.EDITOR),
        "is_owner": actor.has(Role.OWNER),
        "is_local_operator": access.is_local_operator(request.user),
    }
    return render(request, f"dashboard/{template}.html", frame | context)


def go(request: MemberRequest, route: str, *parts: object, note: str = "") -> HttpResponse:
    if note:
        messages.success(request, note)
    return redirect(f"dashboard:{route}", request.actor.organisation.id, *parts)


def posted(request: HttpRequest) -> dict[str, Any]:
    """A form's arguments: bound on a POST, and blank otherwise."""
    return {"data": request.POST, "files": request.FILES} if request.method == "POST" else {}


@contextmanager
def errors_on(form: BaseForm) -> Iterator[None]:
    """Put a service's objection beside the field that it names, keeping what was typed."""
    try:
        yield
    except (Forbidden, NotFound):
        raise
    except ServiceError as error:
        field = re.split(r"[.\[]", error.param or "")[0]
        if field in form.fields:
            reason = error.message.removeprefix(f"{field}: ")
            form.add_error(
                field, reason[:1].upper() + reason[1:] if reason != error.message else reason
            )
        else:
            form.add_error(None, error.message)


def query_number(request: HttpRequest, name: str) -> int | None:
    text = request.GET.get(name, "")
    return int(text) if re.fullmatch(_NUMBER, text) else None


def key_names(actor: Actor, ids: Iterable[str]) -> dict[str, str]:
    keys = actor.organisation.keys.filter(pk__in=["", *ids])
    return dict(keys.values_list("id", "name"))


def require_confirmation(request: HttpRequest, name: str) -> None:
    if request.POST.get("confirmation", "").strip() != name:
        raise Invalid(f"Nothing was deleted. Type {name} to confirm.")


@dataclass(frozen=True)
class Page:
    items: Sequence[Any]
    next: object | None


def paginate(request: HttpRequest, rows: QuerySet[Any], by: str = "id") -> Page:
    """Newest first, from the cursor `after`, so that the last page costs the same as the first."""
    if after := request.GET.get("after"):
        if not re.fullmatch(ID_PATTERN if by == "id" else _NUMBER, after):
            raise Invalid("There is no such page of this list.")
        rows = rows.filter(**{f"{by}__lt": after})
    items = list(rows.order_by(f"-{by}")[: PAGE_SIZE + 1])
    return Page(items[:PAGE_SIZE], getattr(items[-2], by) if len(items) > PAGE_SIZE else None)


def _failure(request: HttpRequest, error: ServiceError) -> HttpResponse:
    origin = request.headers.get("Referer", "")
    if (
        request.method == "POST"
        and error.status not in (403, 404, 500)
        and url_has_allowed_host_and_scheme(origin, request.get_host())
    ):
        messages.error(request, error.message)
        return HttpResponseRedirect(origin)
    return error_page(request, status=error.status, message=error.message)
