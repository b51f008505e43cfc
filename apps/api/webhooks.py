import json
from typing import Annotated, Any, Literal

from django.http import HttpResponse
from django.urls import path
from pydantic import BeforeValidator, Field

from apps.api.base import ApiView, operation, reply
from apps.api.paging import Page, PageQuery
from apps.api.schemas import Reply, Time
from apps.webhooks import services


class Webhook(Reply):
    object: Literal["webhook"] = "webhook"
    id: str
    url: str
    events: list[services.EventType] | None = Field(description="Null is every event.")
    created_at: Time


class CreatedWebhook(Webhook):
    secret: str = Field(description="Signs every delivery. Shown only now.")


class DeletedWebhook(Reply):
    id: str
    deleted: Literal[True] = True


class DeliveryAttempt(Reply):
    created_at: Time
    status_code: int | None = Field(description="Null if the receiver did not answer.")
    error: str | None
    duration_ms: int


class Delivery(Reply):
    object: Literal["webhook.delivery"] = "webhook.delivery"
    id: str = Field(description="The `webhook-id` header of every attempt.")
    event_type: str
    payload: Annotated[dict[str, Any], BeforeValidator(lambda text: json.loads(text))]
    status: Literal["pending", "delivered", "failed"]
    attempts: list[DeliveryAttempt]
    next_attempt_at: Time | None
    created_at: Time


class WebhookList(Page[Webhook]): ...


class DeliveryList(Page[Delivery]): ...


class Webhooks(ApiView):
    @operation("List webhooks", query=PageQuery, responses={200: WebhookList})
    def get(self, query: PageQuery) -> WebhookList:
        return WebhookList.of(services.list_endpoints(actor=self.actor), query)

    @operation("Create a webhook", body=services.NewEndpoint, responses={201: CreatedWebhook})
    def post(self, body: services.NewEndpoint) -> HttpResponse:
        """Deliveries are signed as Standard Webhooks lays down. Private addresses are refused."""
        endpoint = services.create_endpoint(actor=self.actor, data=body)
        return reply(CreatedWebhook.model_validate(endpoint), 201)


class OneWebhook(ApiView):
    @operation("Read a webhook", responses={200: Webhook})
    def get(self, webhook_id: str) -> Webhook:
        endpoint = services.get_endpoint(actor=self.actor, webhook_id=webhook_id)
        return Webhook.model_validate(endpoint)

    @operation("Delete a webhook", responses={200: DeletedWebhook})
    def delete(self, webhook_id: str) -> DeletedWebhook:
        services.delete_endpoint(actor=self.actor, webhook_id=webhook_id)
        return DeletedWebhook(id=webhook_id)


class Trial(ApiView):
    @operation("Send a test event", responses={202: Delivery})
    def post(self, webhook_id: str) -> HttpResponse:
        delivery = services.send_test(actor=self.actor, webhook_id=webhook_id)
        return reply(Delivery.model_validate(delivery), 202)


class Deliveries(ApiView):
    @operation("List deliveries", query=PageQuery, responses={200: DeliveryList})
    def get(self, webhook_id: str, query: PageQuery) -> DeliveryList:
        """Newest first, for 30 days."""
        deliveries = services.list_deliveries(actor=self.actor, webhook_id=webhook_id)
        return DeliveryList.of(deliveries, query)


class DeliveryRetry(ApiView):
    @operation("Retry a delivery", responses={202: Delivery})
    def post(self, webhook_id: str, delivery_id: str) -> HttpResponse:
        delivery = services.retry_delivery(
            actor=self.actor, webhook_id=webhook_id, delivery_id=delivery_id
        )
        return reply(Delivery.model_validate(delivery), 202)


urlpatterns = [
    path("v1/webhooks", Webhooks.as_view()),
    path("v1/webhooks/<id:webhook_id>", OneWebhook.as_view()),
    path("v1/webhooks/<id:webhook_id>/test", Trial.as_view()),
    path("v1/webhooks/<id:webhook_id>/deliveries", Deliveries.as_view()),
    path("v1/webhooks/<id:webhook_id>/deliveries/<id:delivery_id>/retry", DeliveryRetry.as_view()),
]
