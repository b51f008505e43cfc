import stat

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from kombu import Connection

from gpu_worker.store import generate_key
from sysvec_platform.broker import Transport
from sysvec_platform.settings.environment import (
    SECRETS,
    SERVICES,
    number,
    public_url,
    required_settings,
)


@pytest.fixture
def production():
    secrets = {f"SYSVEC_{name}": generate_key() for name in SECRETS}
    return secrets | {f"SYSVEC_{name}": "scheme://host" for name in SERVICES}


@pytest.mark.parametrize("name", SECRETS + SERVICES)
def test_production_names_a_missing_setting(production, name):
    assert required_settings(production)[name] == production[f"SYSVEC_{name}"]
    with pytest.raises(ImproperlyConfigured, match=f"needs SYSVEC_{name}"):
        required_settings(production | {f"SYSVEC_{name}": ""})


@pytest.mark.parametrize("name", SECRETS)
@pytest.mark.parametrize("value", ["short", "0" * 64, "CHANGE-ME-to-a-long-random-string-12345"])
def test_production_refuses_a_default_secret_without_showing_it(production, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"SYSVEC_{name}") as refusal:
        required_settings(production | {f"SYSVEC_{name}": value})
    assert len(value) < 32 or value not in str(refusal.value)


def test_the_artifact_keys_must_not_open_prompts(production):
    production["SYSVEC_ARTIFACT_KEYS"] += f", {production['SYSVEC_PROMPT_KEYS']}"
    with pytest.raises(ImproperlyConfigured, match="must differ"):
        required_settings(production)


@pytest.mark.parametrize("text", ["four", "2.5", "0", "inf"])
def test_a_bad_number_is_named(monkeypatch, text):
    monkeypatch.setenv("SYSVEC_MAX_ATTEMPTS", text)
    with pytest.raises(ImproperlyConfigured, match="SYSVEC_MAX_ATTEMPTS must be a whole number"):
        number("SYSVEC_MAX_ATTEMPTS", 4, least=1)


def test_the_public_address_needs_its_scheme(monkeypatch):
    monkeypatch.setenv("SYSVEC_PUBLIC_URL", "https://sysvec.example/")
    assert public_url() == "https://sysvec.example"
    monkeypatch.setenv("SYSVEC_PUBLIC_URL", "sysvec.example")
    with pytest.raises(ImproperlyConfigured, match="must start with https://"):
        public_url()


def test_embedded_mode_makes_private_secrets_once_and_lets_variables_win(tmp_path):
    environ = {"SYSVEC_DATA_DIR": str(tmp_path / "data")}
    first = required_settings(environ)

    assert required_settings(environ) == first
    assert stat.S_IMODE((tmp_path / "data/secrets.json").stat().st_mode) == 0o600
    changed = required_settings(environ | {"SYSVEC_STORE_URL": "s3://bucket"})
    assert changed == first | {"STORE_URL": "s3://bucket"}


def test_the_embedded_broker_delivers_in_order_to_the_right_queue(tmp_path):
    options = {"folder": tmp_path / "broker", "polling_interval": 0.01}
    with Connection(transport=Transport, transport_options=options) as connection:
        for index in range(20):
            connection.Producer().publish(index, routing_key=f"queue-{index % 2}")
        channel = connection.default_channel
        received = [channel.basic_get("queue-1", no_ack=True).decode() for _ in range(10)]
        assert received == list(range(1, 20, 2))
        assert channel.basic_get("queue-1") is None


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)
