from django.urls import URLPattern, URLResolver, include, path, re_path

import apps.common.converters  # noqa: F401
from apps.dashboard.operators.site import site
from apps.dashboard.views import (
    account,
    assets,
    errors,
    jobs,
    organisation,
    playground,
    usage,
    vectors,
    versions,
    webhooks,
)

_VECTOR = "vectors/<name:name>"
_VERSION = f"{_VECTOR}/versions/<number:number>"
_JOB = "jobs/<id:job_id>"
_MEMBER = "members/<id:membership_id>"
_WEBHOOK = "webhooks/<id:webhook_id>"

within_organisation = [
    path("vectors", vectors.index, name="vectors"),
    # No vector's name starts with a hyphen.
    path("vectors/-/new", vectors.create, name="create"),
    path("vectors/-/preview", vectors.preview, name="preview"),
    path(_VECTOR, vectors.detail, name="vector"),
    path(f"{_VECTOR}/edit", vectors.edit, name="edit"),
    path(f"{_VECTOR}/delete", vectors.delete, name="delete_vector"),
    path(f"{_VECTOR}/playground", playground.page, name="playground"),
    path(f"{_VECTOR}/rollback", versions.roll_back, name="roll_back"),
    path(f"{_VECTOR}/labels/<name:label>/remove", versions.remove_label, name="remove_label"),
    path(_VERSION, versions.report, name="version"),
    path(f"{_VERSION}/prompt", versions.prompt, name="prompt"),
    path(f"{_VERSION}/artifact", versions.artifact, name="artifact"),
    path(f"{_VERSION}/promote", versions.promote, name="promote"),
    path(f"{_VERSION}/label", versions.set_label, name="set_label"),
    path(f"{_VERSION}/examine", playground.examine, name="examine"),
    path("chat", playground.chat, name="chat"),
    path("jobs", jobs.index, name="jobs"),
    path(_JOB, jobs.detail, name="job"),
    path(f"{_JOB}/cancel", jobs.cancel, name="cancel_job"),
    path(f"{_JOB}/retry", jobs.retry, name="retry_job"),
    path("usage", usage.index, name="usage"),
    path("keys", organisation.keys, name="keys"),
    path("keys/<id:key_id>/revoke", organisation.revoke_key, name="revoke_key"),
    path("webhooks", webhooks.index, name="webhooks"),
    path(_WEBHOOK, webhooks.detail, name="webhook"),
    path(f"{_WEBHOOK}/test", webhooks.send_test, name="test_webhook"),
    path(f"{_WEBHOOK}/delete", webhooks.delete, name="delete_webhook"),
    path(f"{_WEBHOOK}/<id:delivery_id>/retry", webhooks.retry, name="retry_delivery"),
    path("members", organisation.members, name="members"),
    path(f"{_MEMBER}/role", organisation.change_role, name="change_role"),
    path(f"{_MEMBER}/remove", organisation.remove_member, name="remove_member"),
    path(
        "members/invitations/<id:invitation_id>/revoke",
        organisation.revoke_invitation,
        name="revoke_invitation",
    ),
    path("audit", organisation.audit, name="audit"),
    path("settings", organisation.settings, name="settings"),
    path("settings/delete", organisation.delete, name="delete_organisation"),
]

pages: list[URLPattern | URLResolver] = [
    path("", account.home, name="home"),
    path("account/sign-in", account.sign_in, name="sign_in"),
    path("account/sign-out", account.sign_out, name="sign_out"),
    path("account/enter", account.enter, name="enter"),
    path("account/join", account.join, name="join"),
    path("account/password", account.password, name="password"),
    path("orgs/new", account.new_organisation, name="new_organisation"),
    path("orgs/<id:org>/", include(within_organisation)),
    re_path(r"^(?:account|orgs)/", errors.not_found),
]

urlpatterns = [
    path("", include((pages, "dashboard"))),
    path("admin/", site.urls),
    re_path(r"^static/", assets.serve),
]
