"""Signing in and out, invitations and passwords."""

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, LogoutView, redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts import members
from apps.accounts.models import User
from apps.accounts.organisations import ensure_organisation
from apps.common.errors import Forbidden
from apps.dashboard import access
from apps.dashboard.forms import account as forms
from apps.dashboard.views.base import MemberRequest, errors_on, page_view, posted

sign_in = LoginView.as_view(
    template_name="dashboard/account/sign_in.html",
    authentication_form=forms.SignInForm,
    extra_context={"embedded": settings.EMBEDDED},
)
sign_out = LogoutView.as_view()


@page_view("GET")
def home(request: MemberRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect_to_login("/")
    ids = [actor.organisation.id for actor in access.actors_of(request.user)]
    if ids:
        last = request.session.get("organisation")
        return redirect("dashboard:vectors", last if last in ids else ids[0])
    if access.is_local_operator(request.user):
        return redirect("dashboard:new_organisation")
    return render(request, "dashboard/account/no_organisation.html")


@page_view("GET", "POST")
def enter(request: HttpRequest) -> HttpResponse:
    token = request.GET.get("token", "")
    if request.session.get("link") == token:  # the same browser again, already signed in by it
        return redirect("dashboard:home")
    user = access.user_of_link(token)
    is_local = access.is_local_operator(user)
    if request.method != "POST" and not is_local:
        # The link was passed on by chat or mail, whose previews must not use it up.
        return render(request, "dashboard/account/enter.html", {"email": user.email})
    access.spend_link(user)
    _sign_in(request, user)
    request.session["link"] = token
    return redirect("dashboard:home" if is_local else "dashboard:password")


@page_view("GET", "POST")
def join(request: HttpRequest) -> HttpResponse:
    token = request.GET.get("token", "")
    invitation = members.get_invitation(token=token)
    user = request.user if isinstance(request.user, User) else None
    form = (forms.Form if user else forms.JoinForm)(**posted(request))
    if form.is_valid():
        with errors_on(form):
            password = form.cleaned_data.get("password", "")
            membership = members.accept_invitation(token=token, user=user, password=password)
            _sign_in(request, membership.user)
            return redirect("dashboard:vectors", membership.organisation_id)
    return render(request, "dashboard/account/join.html", {"form": form, "invitation": invitation})


@page_view("GET", "POST")
@login_required
def password(request: MemberRequest) -> HttpResponse:
    has_one = request.user.has_usable_password()
    form_class = forms.ChangePasswordForm if has_one else forms.FirstPasswordForm
    form = form_class(request.user, request.POST or None)
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is saved.")
        return redirect("dashboard:home")
    return render(request, "dashboard/account/password.html", {"form": form})


@page_view("GET", "POST")
@login_required
def new_organisation(request: MemberRequest) -> HttpResponse:
    if not access.is_local_operator(request.user):
        raise Forbidden("Ask the service's operator for a new organisation.")
    form = forms.OrganisationForm(**posted(request))
    if form.is_valid():
        with errors_on(form):
            return redirect("dashboard:vectors", ensure_organisation(**form.cleaned_data).id)
    return render(request, "dashboard/account/new_organisation.html", {"form": form})


def _sign_in(request: HttpRequest, user: User) -> None:
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")
