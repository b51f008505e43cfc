from typing import Any

from django import forms
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminEmailInputWidget, UnfoldAdminTextInputWidget

from apps.accounts.actors import Actor
from apps.accounts.models import Organisation
from apps.dashboard import access
from apps.dashboard.operators.base import OperatorAdmin
from apps.vectors.models import Vector
from apps.workflows.erase import delete_organisation

_QUOTAS = ("max_vectors", "max_active_jobs", "requests_per_minute", "tokens_per_minute")


class NewOrganisationForm(forms.ModelForm):
    name = forms.RegexField(
        r"^[^\x00-\x1f]+$", max_length=100, strip=True, widget=UnfoldAdminTextInputWidget
    )
    # Only a new organisation takes an owner here, or an operator could walk into any.
    owner = forms.EmailField(
        max_length=254,
        widget=UnfoldAdminEmailInputWidget,
        help_text="You get an invitation link to pass on to them.",
    )


class OrganisationAdmin(OperatorAdmin):
    can_add = can_change = can_delete = True
    list_display = ("name", "vector_count", *_QUOTAS, "created_at")
    search_fields = ("name", "=id")
    ordering = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Organisation]:
        counts = Vector.objects.filter(organisation=OuterRef("pk")).values("organisation")
        count = Subquery(counts.annotate(count=Count("*")).values("count"))
        return super().get_queryset(request).annotate(vectors_owned=count)

    def vector_count(self, organisation: Any) -> int:
        return organisation.vectors_owned or 0

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any
    ) -> Any:
        if obj is None:
            options["form"] = NewOrganisationForm
        return super().get_form(request, obj, change, **options)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("name", *_QUOTAS, "id", "allow_judge") if obj else ("name", "owner", *_QUOTAS)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        # Consent to an outside judge is the organisation's to give.
        return ("id", "allow_judge") if obj else ()

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.save(update_fields=form.changed_data if change else None)
        if not change:
            email = form.cleaned_data["owner"]
            link = access.invitation_link(
                access.public_url(request), organisation_name=obj.name, email=email
            )
            self.message_user(request, f"Send {email} this link, which is shown once: {link}")
        elif form.changed_data:
            changes = {name: form.cleaned_data[name] for name in form.changed_data}
            operator(request, obj).record("organisation.changed", obj.id, **changes)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        # Django would load and list every row that goes with it.
        erased = [f"{each}, with all its vectors, prompts, keys and logs" for each in objs]
        return erased, {}, set(), []

    def delete_model(self, request: HttpRequest, obj: Organisation) -> None:
        delete_organisation(actor=operator(request, obj))


class UserAdmin(OperatorAdmin):
    """No email address or password changes here, so that an operator cannot become a customer."""

    can_change = True
    list_display = ("email", "is_active", "is_staff", "last_login")
    list_filter = ("is_staff", "is_active")
    search_fields = ("email",)
    ordering = ("email",)
    fields = ("email", "is_active", "is_staff", "last_login")
    readonly_fields = ("email", "last_login")


def operator(request: HttpRequest, organisation: Organisation) -> Actor:
    return Actor.system(organisation, request.user.get_username())
