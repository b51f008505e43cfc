"""Webhook endpoints and their deliveries."""

from collections.abc import AsyncGenerator, Sequence

from pydantic import Field

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Resource, given, route
from sysvec.events import Event


class Webhook(Data):
    id: str
    url: str
    events: list[str] | None  # None is every event
    created_at: int


class CreatedWebhook(Webhook):
    secret: str = Field(repr=False)  # shown only this once


class DeliveryAttempt(Data):
    created_at: int
    status_code: int | None
    error: str | None
    duration_ms: int


class Delivery(Data):
    id: str
    event_type: str
    payload: Event
    status: str
    attempts: list[DeliveryAttempt]
    next_attempt_at: int | None
    created_at: int


class Webhooks(Resource[Mode]):
    @call
    async def create(self, url: str, *, events: Sequence[str] | None = None) -> CreatedWebhook:
        body = given(url=url, events=events)
        return await self._session.change(CreatedWebhook, "POST", route("webhooks"), body)

    @call
    async def get(self, webhook_id: str) -> Webhook:
        return await self._session.fetch(Webhook, "GET", route("webhooks", webhook_id))

    @iteration
    def list(self) -> AsyncGenerator[Webhook, None]:
        return self._session.pages(Webhook, route("webhooks"))

    @call
    async def delete(self, webhook_id: str) -> None:
        await self._session.write("DELETE", route("webhooks", webhook_id))

    @call
    async def test(self, webhook_id: str) -> Delivery:
        """Queue a `webhook.test` event."""
        return await self._session.change(Delivery, "POST", route("webhooks", webhook_id, "test"))

    @iteration
    def deliveries(self, webhook_id: str) -> AsyncGenerator[Delivery, None]:
        """Newest first."""
        return self._session.pages(Delivery, route("webhooks", webhook_id, "deliveries"))

    @call
    async def retry(self, webhook_id: str, delivery_id: str) -> Delivery:
        """Make one more attempt now."""
        path = route("webhooks", webhook_id, "deliveries", delivery_id, "retry")
        return await self._session.change(Delivery, "POST", path)
