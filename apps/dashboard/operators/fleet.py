"""Base models, training workers and jobs."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from unfold.admin import TabularInline
from unfold.decorators import display

from apps.common.errors import ServiceError
from apps.dashboard.operators.accounts import operator
from apps.dashboard.operators.base import OperatorAdmin
from apps.jobs.models import Job, JobEvent, Worker
from apps.vectors import catalogue
from apps.vectors.models import BaseModelEntry
from apps.workflows.submit import cancel_job, retry_job

_TONES = {"running": "info", "succeeded": "success", "failed": "danger", "cancelled": "warning"}


class BaseModelForm(forms.ModelForm):
    def clean(self) -> None:
        if self.errors:
            return
        if not isinstance(self.cleaned_data["dpo"], dict | None):
            raise forms.ValidationError({"dpo": "Give a JSON object."})
        # The catalogue holds the rules, so the change is tried there and then undone.
        try:
            with transaction.atomic():
                self.apply()
                transaction.set_rollback(True)
        except ServiceError as error:
            raise forms.ValidationError(error.message) from None

    def apply(self) -> None:
        catalogue.set_base_model(model_id=self.instance.model_id, **self.cleaned_data)


class BaseModelAdmin(OperatorAdmin):
    """Adding a model downloads its files, so that is left to the `base_model` command."""

    form = BaseModelForm
    list_display = ("__str__", "is_current", "is_default", "context_length", "inference_url")
    ordering = ("-is_default", "model_id", "-id")
    readonly_fields = ("model_id", "revision", "context_length", "is_default", "question_writer")
    fields = (*readonly_fields, "inference_url", "work_scale", "dpo")
    actions = ("make_default", "retire")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None or obj.is_current

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        form.apply()

    @admin.action(description="Make the default")
    def make_default(self, request: HttpRequest, entries: QuerySet[BaseModelEntry]) -> None:
        def act(entry: BaseModelEntry) -> None:
            catalogue.set_base_model(model_id=entry.model_id, default=True)

        _each(request, entries[:1], act, "made the default")

    @admin.action(description="Retire: take no new jobs")
    def retire(self, request: HttpRequest, entries: QuerySet[BaseModelEntry]) -> None:
        def act(entry: BaseModelEntry) -> None:
            catalogue.retire_base_model(model_id=entry.model_id)

        _each(request, entries.filter(is_current=True), act, "retired")


class WorkerAdmin(OperatorAdmin):
    list_display = fields = ("name", "base_model", "alive", "started_at", "seen_at")
    list_select_related = ("base_model",)
    ordering = ("-seen_at",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Worker]:
        is_live = Exists(Worker.objects.live().filter(pk=OuterRef("pk")))
        return super().get_queryset(request).annotate(is_live=is_live)

    @display(boolean=True)
    def alive(self, worker: Any) -> bool:
        return worker.is_live


class EventInline(TabularInline):
    model = JobEvent
    fields = ("created_at", "type", "message")
    hide_title = True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True


class JobAdmin(OperatorAdmin):
    list_display = ("id", "organisation", "vector_name", "state", "error_code", "created_at")
    list_filter = ("status", "base_model")
    search_fields = ("id__exact", "organisation__name__exact")
    search_help_text = "A job's id or an organisation's name"
    ordering = ("-id",)
    sortable_by = ()
    fields = (
        *("id", "organisation", "vector_name", "base_model", "kind", "method", "effort"),
        *("state", "phase", "progress", "error_code", "error_message", "attempt", "worker"),
        *("worker_seconds", "created_at", "started_at", "finished_at"),
    )
    inlines = (EventInline,)
    actions = ("retry", "cancel")
    list_select_related = ("organisation", "vector")

    @display(description="Vector")
    def vector_name(self, job: Job) -> str:
        return job.vector.name

    @display(description="Status", label=_TONES)
    def state(self, job: Job) -> str:
        return job.status

    @admin.action(description="Retry")
    def retry(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        def act(job: Job) -> None:
            retry_job(actor=operator(request, job.organisation), job_id=job.id)

        _each(request, jobs, act, "retried")

    @admin.action(description="Cancel")
    def cancel(self, request: HttpRequest, jobs: QuerySet[Job]) -> None:
        def act(job: Job) -> None:
            cancel_job(actor=operator(request, job.organisation), job_id=job.id)

        _each(request, jobs, act, "cancelled")


def _each(
    request: HttpRequest, rows: QuerySet[Any], act: Callable[[Any], None], outcome: str
) -> None:
    """One row's refusal does not stop the others."""
    done, refusals = 0, []
    for row in rows:
        try:
            act(row)
            done += 1
        except ServiceError as error:
            refusals.append(f"{row}: {error.message}")
    if done:
        messages.success(request, f"{done} {outcome}.")
    if refusals:
        messages.warning(request, f"{len(refusals)} refused. {' '.join(refusals[:3])}")
