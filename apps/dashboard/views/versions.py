"""A version's report and prompt, and the choice of which version serves."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from apps.accounts.models import Role
from apps.dashboard.diffs import diff
from apps.dashboard.views.base import MemberRequest, go, member_view, query_number, show
from apps.vectors import reading
from apps.vectors.models import Version
from apps.workflows import release

_FACT_ORDER = ("lost", "unverified", "kept")


@member_view("GET")
def report(request: MemberRequest, name: str, number: int) -> HttpResponse:
    version = _version(request, name, number)
    if not request.actor.has(Role.EDITOR):
        return show(request, "vectors/report", vector=version.vector, version=version)
    report = reading.read_report(actor=request.actor, version=version)
    return show(
        request,
        "vectors/report",
        vector=version.vector,
        version=version,
        report=report,
        fidelity=report.fidelity,
        leaks=report.leaks,
        facts=sorted(report.fidelity.facts, key=lambda fact: _FACT_ORDER.index(fact.status)),
        lost=sum(fact.status == "lost" for fact in report.fidelity.facts),
        attempts=sum(attack.attempts for attack in report.leaks.attacks),
    )


@member_view("GET")
def prompt(request: MemberRequest, name: str, number: int) -> HttpResponse:
    version = _version(request, name, number)
    recipe = reading.read_recipe(actor=request.actor, source=version)
    other_number = query_number(request, "against") or number - 1
    lines = []
    if other_number:
        other = reading.get_version(version.vector, other_number)
        old = reading.read_recipe(actor=request.actor, source=other).system_prompt
        lines = diff(old, recipe.system_prompt)
    return show(
        request,
        "vectors/prompt",
        vector=version.vector,
        version=version,
        recipe=recipe,
        against=other_number,
        diff=lines,
    )


@member_view("GET")
def artifact(request: MemberRequest, name: str, number: int) -> HttpResponse:
    data = reading.read_artifact(actor=request.actor, version=_version(request, name, number))
    disposition = content_disposition_header(True, f"{name}-{number}.safetensors")
    return HttpResponse(
        data, "application/octet-stream", headers={"Content-Disposition": disposition}
    )


@member_view("POST")
def promote(request: MemberRequest, name: str, number: int) -> HttpResponse:
    override = "override" in request.POST
    release.promote_version(actor=request.actor, name=name, number=number, override=override)
    return go(request, "vector", name, note=f"Version {number} is live.")


@member_view("POST")
def roll_back(request: MemberRequest, name: str) -> HttpResponse:
    version = release.roll_back(actor=request.actor, name=name)
    return go(request, "vector", name, note=f"Rolled back. Version {version.number} is live.")


@member_view("POST")
def set_label(request: MemberRequest, name: str, number: int) -> HttpResponse:
    label = request.POST.get("label", "").strip()
    release.set_label(actor=request.actor, name=name, label=label, number=number)
    return go(request, "version", name, number, note=f"{name}@{label} now serves this version.")


@member_view("POST")
def remove_label(request: MemberRequest, name: str, label: str) -> HttpResponse:
    release.remove_label(actor=request.actor, name=name, label=label)
    return go(request, "vector", name, note=f"The label {label} is removed.")


def _version(request: MemberRequest, name: str, number: int) -> Version:
    return reading.get_version(reading.get_vector(actor=request.actor, name=name), number)
