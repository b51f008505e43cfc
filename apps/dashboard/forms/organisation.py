from datetime import timedelta
from typing import get_args

from django import forms
from django.utils import timezone

from apps.accounts.keys import NewKey
from apps.accounts.models import Role
from apps.common.inputs import parse
from apps.dashboard.forms.base import Form
from apps.webhooks.services import EventType, NewEndpoint

_LIMIT_HINT = "Blank means the organisation's limit."


class KeyForm(Form):
    name = forms.CharField(widget=forms.TextInput({"placeholder": "Production"}))
    scope = forms.ChoiceField(
        choices=[("chat", "Chat: released versions only"), ("manage", "Manage: everything")]
    )
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), *((days, f"In {days} days") for days in (7, 30, 90, 365))],
        coerce=int,
        required=False,
    )
    vectors = forms.CharField(required=False, help_text="Names, comma-separated. Blank means all.")
    requests_per_minute = forms.IntegerField(required=False, help_text=_LIMIT_HINT)
    tokens_per_minute = forms.IntegerField(required=False, help_text=_LIMIT_HINT)

    def parsed(self) -> NewKey:
        fields = dict(self.cleaned_data)
        if days := fields.pop("days"):
            fields["expires_at"] = int((timezone.now() + timedelta(days=days)).timestamp())
        fields["vectors"] = fields["vectors"].replace(",", " ").split() or None
        return parse(NewKey, fields)


class InvitationForm(Form):
    email = forms.EmailField()
    role = forms.ChoiceField(choices=Role.choices, initial=Role.EDITOR)


class WebhookForm(Form):
    url = forms.CharField(
        label="URL", widget=forms.URLInput({"placeholder": "https://example.com/sysvec"})
    )
    events = forms.MultipleChoiceField(
        choices=[(name, name) for name in get_args(EventType)],
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
        required=False,
        help_text="Choose none to get all.",
    )

    def parsed(self) -> NewEndpoint:
        return parse(
            NewEndpoint, self.cleaned_data | {"events": self.cleaned_data["events"] or None}
        )
