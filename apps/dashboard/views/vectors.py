"""Listing, creating, editing and deleting vectors."""

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.template.loader import render_to_string

from apps.accounts.models import Role
from apps.common.errors import Invalid, Outdated
from apps.dashboard.access import public_url
from apps.dashboard.diffs import diff
from apps.dashboard.forms.vectors import CreateForm, EditForm, PreviewForm
from apps.dashboard.snippets import snippets
from apps.dashboard.views.base import (
    MemberRequest,
    errors_on,
    go,
    member_view,
    paginate,
    posted,
    require_confirmation,
    show,
)
from apps.jobs.reading import latest_jobs
from apps.vectors import reading
from apps.workflows import erase, submit


@member_view("GET")
def index(request: MemberRequest) -> HttpResponse:
    vectors = reading.list_vectors(actor=request.actor)
    if search := request.GET.get("q", "").strip():
        vectors = vectors.filter(name__icontains=search) if search.isprintable() else vectors.none()
    page = paginate(request, vectors)
    jobs = latest_jobs(page.items)
    rows = [(vector, jobs.get(vector.id)) for vector in page.items]
    return show(request, "vectors/index", page=page, rows=rows, search=search)


@member_view("GET", "POST")
def create(request: MemberRequest) -> HttpResponse:
    request.actor.require(Role.EDITOR)
    form = CreateForm(**posted(request))
    if form.is_valid():
        with errors_on(form):
            return _follow(request, submit.create_vector(actor=request.actor, data=form.parsed()))
    return show(request, "vectors/create", form=form)


@member_view("GET")
def detail(request: MemberRequest, name: str) -> HttpResponse:
    vector = reading.get_vector(actor=request.actor, name=name)
    return show(
        request,
        "vectors/detail",
        vector=vector,
        job=latest_jobs([vector]).get(vector.id),
        page=paginate(request, reading.list_versions(vector), by="number"),
        snippets=snippets(base_url=public_url(request), model=name),
    )


@member_view("GET", "POST")
def edit(request: MemberRequest, name: str) -> HttpResponse:
    vector = reading.get_vector(actor=request.actor, name=name)
    recipe = reading.read_recipe(actor=request.actor, source=vector)
    form = EditForm(vector, recipe, **posted(request))
    if form.is_valid():
        with errors_on(form):
            data, etag = form.parsed(), form.cleaned_data["etag"]
            try:
                done = submit.update_vector(
                    actor=request.actor, name=name, data=data, if_match=etag
                )
            except Outdated:
                form.rebase()
                raise Outdated(
                    "Someone else has edited this vector since you opened it. The changes below "
                    "now compare your text with theirs. Send it again to replace their edit."
                ) from None
            return _follow(request, done)
    return show(request, "vectors/edit", vector=vector, form=form, recipe=recipe)


@member_view("POST")
def preview(request: MemberRequest) -> HttpResponse:
    """Read an upload and compare two texts, both from the browser. No stored prompt is read."""
    request.actor.require(Role.EDITOR)
    form = PreviewForm(**posted(request))
    if not form.is_valid():
        return Invalid(str(next(iter(form.errors.values()))[0])).response()
    lines = diff(form.cleaned_data["original"], form.prompt)
    html = render_to_string("dashboard/parts/diff.html", {"diff": lines})
    return JsonResponse({"prompt": form.prompt, "diff": html})


@member_view("POST")
def delete(request: MemberRequest, name: str) -> HttpResponse:
    request.actor.require(Role.EDITOR)
    require_confirmation(request, name)
    erase.delete_vector(actor=request.actor, name=name)
    return go(request, "vectors", note=f"{name} is deleted.")


def _follow(request: MemberRequest, submission: submit.Submission) -> HttpResponse:
    if submission.job is None:
        messages.info(request, "Nothing changed, so no job was started.")
        return go(request, "vector", submission.vector.name)
    return go(request, "job", submission.job.id)
