"""Deliveries through the real sender to a receiver on loopback."""

import json
import socket
import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone
from standardwebhooks import Webhook, WebhookVerificationError

from apps.accounts.actors import Actor
from apps.accounts.organisations import ensure_organisation
from apps.webhooks import deliveries, sender, services
from apps.webhooks.models import Delivery
from tests.support.servers import wait_until
from tests.webhooks.receiver import Receiver, self_signed

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def actor(settings):
    settings.WEBHOOK_ALLOWED_HOSTS = ["127.0.0.1"]
    return Actor.system(ensure_organisation(name="acme"))


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def start_sender(monkeypatch, transactional_db):
    monkeypatch.setattr(sender, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(deliveries, "RETRY_DELAYS", (0, 0))
    stop, threads = threading.Event(), []

    def start():
        threads.append(threading.Thread(target=sender.run, args=(stop,)))
        threads[-1].start()

    yield start
    stop.set()
    for thread in threads:
        thread.join()


@pytest.fixture
def asked(monkeypatch):
    """The `.test` names that were looked up. Each is answered here, with loopback."""
    look_up, names = socket.getaddrinfo, []

    def dns(host, *args, flags=0, **options):
        if str(host).endswith(".test") and not flags & socket.AI_NUMERICHOST:
            names.append(host)
            host = "127.0.0.1"
        return look_up(host, *args, flags=flags, **options)

    monkeypatch.setattr(socket, "getaddrinfo", dns)
    return names


def subscribe(actor, url, **fields):
    return services.create_endpoint(actor=actor, data=services.NewEndpoint(url=url, **fields))


def emit(actor, event_type="job.succeeded", **data):
    services.emit(organisation=actor.organisation, event_type=event_type, data=data)


def settled(endpoint):
    def is_settled():
        return not endpoint.deliveries.filter(status="pending").exists()

    wait_until(is_settled, "the deliveries to end")
    return endpoint.deliveries.latest("id")


def test_an_event_is_signed_and_retried_under_one_id(actor, receiver, start_sender):
    endpoint = subscribe(actor, f"{receiver.url}/in?team=é")
    receiver.statuses = [500]
    emit(actor, vector="support")
    start_sender()

    first, second = receiver.next(), receiver.next()
    event = Webhook(endpoint.secret).verify(second.body, second.headers)
    assert (event["type"], event["data"]) == ("job.succeeded", {"vector": "support"})
    assert second.path == "/in?team=%C3%A9"
    with pytest.raises(WebhookVerificationError):
        Webhook(endpoint.secret).verify(second.body + b" ", second.headers)
    delivery = settled(endpoint)
    assert first.headers["webhook-id"] == second.headers["webhook-id"] == delivery.id
    assert delivery.status == "delivered"
    assert [attempt["status_code"] for attempt in delivery.attempts] == [500, 204]


def test_a_redirect_is_not_followed_and_a_failure_can_be_retried(actor, receiver, start_sender):
    endpoint = subscribe(actor, f"{receiver.url}/in")
    receiver.statuses = [307] * 3
    emit(actor)
    start_sender()

    delivery = settled(endpoint)
    assert delivery.status == "failed"
    assert "Redirects are not followed" in delivery.attempts[-1]["error"]
    assert [request.path for request in receiver.requests.queue] == ["/in"] * 3
    services.retry_delivery(actor=actor, webhook_id=endpoint.id, delivery_id=delivery.id)
    assert settled(endpoint).status == "delivered"


def test_each_attempt_connects_to_the_dns_answer_that_it_checked(
    actor, receiver, start_sender, settings, asked
):
    host = f"hooks.test:{receiver.server_port}"
    endpoint = subscribe(actor, f"http://{host}/in")
    emit(actor)
    start_sender()
    assert receiver.next().headers["host"] == host
    assert (settled(endpoint).status, asked) == ("delivered", ["hooks.test"])

    settings.WEBHOOK_ALLOWED_HOSTS = []
    emit(actor)
    assert "private or local" in settled(endpoint).attempts[-1]["error"]
    assert receiver.requests.empty()


def test_the_certificate_must_match_the_urls_host(
    actor, start_sender, asked, monkeypatch, tmp_path
):
    tls = self_signed("hooks.test", tmp_path / "receiver.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "receiver.pem"))
    with Receiver(tls) as receiver:
        right = subscribe(actor, f"https://hooks.test:{receiver.server_port}/right")
        wrong = subscribe(actor, f"https://other.test:{receiver.server_port}/wrong")
        emit(actor)
        start_sender()
        assert settled(right).status == "delivered"
        assert "TLS handshake failed" in settled(wrong).attempts[-1]["error"]
        assert [request.path for request in receiver.requests.queue] == ["/right"]


def test_a_receiver_that_never_finishes_delays_only_itself(
    actor, receiver, start_sender, monkeypatch
):
    monkeypatch.setattr(sender, "DEADLINE_SECONDS", 600)
    slow = subscribe(actor, f"{receiver.url}/drip", events=["job.started"])
    quick = subscribe(actor, f"{receiver.url}/in", events=["job.failed"])
    for _ in range(sender.MAX_IN_FLIGHT + 1):
        emit(actor, "job.started")
    emit(actor, "job.failed")
    start_sender()
    assert settled(quick).status == "delivered"
    assert not any(delivery.attempts for delivery in slow.deliveries.all())


def test_an_attempt_ends_at_its_deadline(actor, receiver, start_sender, monkeypatch):
    monkeypatch.setattr(sender, "DEADLINE_SECONDS", 0.15)
    endpoint = subscribe(actor, f"{receiver.url}/drip")
    emit(actor)
    start_sender()
    assert settled(endpoint).attempts[-1]["error"] == "The receiver did not answer in time."


def test_two_senders_deliver_each_event_once(actor, receiver, start_sender):
    endpoint = subscribe(actor, receiver.url)
    for number in range(20):
        emit(actor, number=number)
    start_sender()
    start_sender()
    settled(endpoint)
    numbers = [json.loads(request.body)["data"]["number"] for request in receiver.requests.queue]
    assert sorted(numbers) == list(range(20))


def test_the_sender_outlives_a_database_fault(actor, receiver, start_sender, monkeypatch):
    claim, faults = deliveries.claim, [OperationalError()]

    def claim_after_a_fault(**arguments):
        if faults:
            raise faults.pop()
        return claim(**arguments)

    monkeypatch.setattr(deliveries, "claim", claim_after_a_fault)
    endpoint = subscribe(actor, receiver.url)
    emit(actor)
    start_sender()
    assert (settled(endpoint).status, faults) == ("delivered", [])


def test_a_dead_senders_delivery_falls_due_again(actor, monkeypatch):
    subscribe(actor, "https://example.com/in")
    emit(actor)
    claimed = deliveries.claim(except_endpoints=[])
    assert deliveries.claim(except_endpoints=[]) is None
    later = timezone.now() + deliveries.CLAIM_TIME
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert deliveries.claim(except_endpoints=[]) == claimed


def test_retries_back_off_until_the_delivery_fails_and_is_forgotten(actor):
    subscribe(actor, "https://example.com/in")
    emit(actor)
    delivery = Delivery.objects.get()
    for delay in [*deliveries.RETRY_DELAYS, None]:
        before = timezone.now()
        deliveries.record_attempt(delivery_id=delivery.id, status=503, error="", seconds=0.1)
        delivery.refresh_from_db()
        if delay:
            assert before + timedelta(seconds=delay * 0.9) <= delivery.next_attempt_at
            assert delivery.next_attempt_at <= timezone.now() + timedelta(seconds=delay * 1.1)
    assert (delivery.status, delivery.next_attempt_at) == ("failed", None)

    emit(actor)
    Delivery.objects.filter(pk=delivery.pk).update(created_at=before - deliveries.KEPT_TIME)
    deliveries.forget_old()
    assert Delivery.objects.get().status == "pending"


def test_an_event_goes_only_to_its_organisations_subscribers_and_only_on_commit(actor):
    wanted = subscribe(actor, "https://example.com/all")
    subscribe(actor, "https://example.com/held", events=["version.held"])
    subscribe(Actor.system(ensure_organisation(name="rival")), "https://example.com/rival")
    with transaction.atomic():
        emit(actor)
        transaction.set_rollback(True)
    emit(actor)
    assert Delivery.objects.get().endpoint == wanted


def test_the_secret_and_url_are_encrypted_at_rest(actor):
    endpoint = subscribe(actor, "https://example.com/hidden-path")
    with connection.cursor() as cursor:
        cursor.execute("SELECT secret, url FROM webhooks_endpoint")
        stored = b"".join(cursor.fetchone())
    assert endpoint.secret[6:].encode() not in stored
    assert b"hidden-path" not in stored
