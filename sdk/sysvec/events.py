"""What is delivered to a webhook."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import standardwebhooks

from sysvec.errors import WebhookVerificationError


@dataclass(frozen=True)
class Event:
    type: str  # such as job.failed or version.held
    timestamp: datetime
    data: dict[str, Any]


def verify_webhook(body: bytes | str, headers: Mapping[str, str], secret: str) -> Event:
    """The event in a delivery. Give it the body exactly as it was received, not parsed."""
    try:
        event = standardwebhooks.Webhook(secret).verify(body, dict(headers))
    except standardwebhooks.WebhookVerificationError as error:
        raise WebhookVerificationError(f"The delivery is not genuine: {error}.") from None
    return Event(event["type"], datetime.fromisoformat(event["timestamp"]), event["data"])
