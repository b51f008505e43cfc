from django.urls import path

from apps.accounts.organisations import list_audit_log
from apps.api import schemas
from apps.api.base import ApiView, operation
from apps.api.paging import PageQuery


class OwnOrganisation(ApiView):
    @operation("Read the organisation", responses={200: schemas.Organisation})
    def get(self) -> schemas.Organisation:
        return schemas.Organisation.model_validate(self.actor.organisation)


class AuditLog(ApiView):
    @operation("List the audit log", query=PageQuery, responses={200: schemas.AuditEntryList})
    def get(self, query: PageQuery) -> schemas.AuditEntryList:
        return schemas.AuditEntryList.of(list_audit_log(actor=self.actor), query)


urlpatterns = [
    path("v1/organisation", OwnOrganisation.as_view()),
    path("v1/audit_log", AuditLog.as_view()),
]
