from django.http import HttpResponse

from apps.dashboard.forms.organisation import WebhookForm
from apps.dashboard.views.base import (
    MemberRequest,
    errors_on,
    go,
    member_view,
    paginate,
    posted,
    show,
)
from apps.webhooks import services


@member_view("GET", "POST")
def index(request: MemberRequest) -> HttpResponse:
    form, secret = WebhookForm(**posted(request)), None
    if form.is_valid():
        with errors_on(form):
            secret = services.create_endpoint(actor=request.actor, data=form.parsed()).secret
            form = WebhookForm()
    endpoints = services.list_endpoints(actor=request.actor)
    return show(request, "organisation/webhooks", endpoints=endpoints, form=form, secret=secret)


@member_view("GET")
def detail(request: MemberRequest, webhook_id: str) -> HttpResponse:
    endpoint = services.get_endpoint(actor=request.actor, webhook_id=webhook_id)
    page = paginate(request, endpoint.deliveries.all())
    return show(request, "organisation/webhook", endpoint=endpoint, page=page)


@member_view("POST")
def send_test(request: MemberRequest, webhook_id: str) -> HttpResponse:
    services.send_test(actor=request.actor, webhook_id=webhook_id)
    return go(request, "webhook", webhook_id)


@member_view("POST")
def retry(request: MemberRequest, webhook_id: str, delivery_id: str) -> HttpResponse:
    services.retry_delivery(actor=request.actor, webhook_id=webhook_id, delivery_id=delivery_id)
    return go(request, "webhook", webhook_id, note="The event is being sent again.")


@member_view("POST")
def delete(request: MemberRequest, webhook_id: str) -> HttpResponse:
    services.delete_endpoint(actor=request.actor, webhook_id=webhook_id)
    return go(request, "webhooks", note="The webhook is deleted.")
