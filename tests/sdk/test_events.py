import json
from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks import Webhook

from sysvec import WebhookVerificationError, verify_webhook

SECRET = "whsec_" + "a" * 32


def delivery(age=timedelta(), secret=SECRET):
    sent = datetime.now(UTC) - age
    body = json.dumps({"type": "job.failed", "timestamp": sent.isoformat(), "data": {"id": "1"}})
    headers = {
        "Webhook-Id": "msg_1",
        "Webhook-Timestamp": str(int(sent.timestamp())),
        "Webhook-Signature": Webhook(secret).sign("msg_1", sent, body),
    }
    return body.encode(), headers


def test_a_genuine_delivery_gives_its_event():
    event = verify_webhook(*delivery(), SECRET)
    assert (event.type, event.data) == ("job.failed", {"id": "1"})


def test_forged_changed_and_replayed_deliveries_are_refused():
    body, headers = delivery()
    for forged in [
        (body.replace(b"failed", b"started"), headers),
        (body, {}),
        delivery(secret="whsec_" + "b" * 32),
        delivery(age=timedelta(minutes=10)),
    ]:
        with pytest.raises(WebhookVerificationError):
            verify_webhook(*forged, SECRET)
