from django import forms
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm

from apps.dashboard.forms.base import Form

_ADVICE = "At least 8 characters, and not a common one."


def _password(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class SignInForm(Form, AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {
        "invalid_login": "That email address and password do not match."
    }


class JoinForm(Form):
    password = _password("Choose a password", _ADVICE)


class FirstPasswordForm(Form, SetPasswordForm):
    new_password1 = _password("New password", _ADVICE)
    new_password2 = _password("New password again")


class ChangePasswordForm(FirstPasswordForm, PasswordChangeForm):
    pass


class OrganisationForm(Form):
    name = forms.CharField(widget=forms.TextInput({"autofocus": True, "placeholder": "Acme"}))
