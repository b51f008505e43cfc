from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from unfold.sites import UnfoldAdminSite

from apps.accounts.models import Organisation, User
from apps.dashboard.operators.accounts import OrganisationAdmin, UserAdmin
from apps.dashboard.operators.fleet import BaseModelAdmin, JobAdmin, WorkerAdmin
from apps.dashboard.views.errors import error_page
from apps.jobs.models import Job, Worker
from apps.vectors.models import BaseModelEntry


class OperatorSite(UnfoldAdminSite):
    index_title = "Overview"
    index_template = "dashboard/operators/overview.html"

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """There is one sign-in page, the dashboard's."""
        if request.user.is_authenticated and not self.has_permission(request):
            return error_page(request, status=403, message="The admin is for operators.")
        return redirect_to_login(request.GET.get("next", reverse("admin:index")))


site = OperatorSite()
site.disable_action("delete_selected")
site.register(Organisation, OrganisationAdmin)
site.register(User, UserAdmin)
site.register(BaseModelEntry, BaseModelAdmin)
site.register(Worker, WorkerAdmin)
site.register(Job, JobAdmin)
