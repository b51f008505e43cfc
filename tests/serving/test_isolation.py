"""No request changes another's answer. Both engines must match one reference, and so each other."""

import dataclasses
import hashlib

import pytest

from gpu_worker.model.artifact import Artifact
from gpu_worker.model.steering import MAX_RANK
from gpu_worker.protocol.models import ModelRef
from tests.serving.support import MAX_BATCH, random_steering, user

SHAPES = [(4, (1, 2)), (0, (1,)), (MAX_RANK, (0, 1, 2, 3)), (1, (3, 0))]
# Longer than a cache block of either engine, so that a wrongly shared prefix would be used.
LONG = "Please tell me about 1234567890 and the rest. " * 12


@pytest.fixture(scope="module")
def mixed(reference):
    """More artifacts than the bank has slots, beside unsteered requests, with their answers."""
    requests, expected = [], []
    for number in range(3 * MAX_BATCH):
        steering = random_steering(number, *SHAPES[number % 4]) if number % 5 else None
        messages, limit = user(f"Question {number}? " * (1 + number % 7)), 8 + number
        artifact = reference.save(steering) if steering else None
        requests.append({"messages": messages, "artifact": artifact, "max_tokens": limit})
        expected.append(reference.text(messages, steering, limit))
    assert len(set(expected)) == len(expected)
    return requests, expected


def test_a_mixed_batch_equals_each_request_alone_also_after_eviction(client, mixed):
    requests, expected = mixed
    assert client.texts_at_once(requests) == expected
    evictions = client.metric("evictions_total")
    assert [client.text(**request) for request in requests] == expected
    assert client.metric("evictions_total") >= evictions + MAX_BATCH
    assert client.metric("resident_artifacts") == MAX_BATCH
    assert client.texts_at_once(requests[::-1]) == expected[::-1]


def test_a_refit_under_the_same_name_sees_no_cached_state_of_the_old_version(client, reference):
    versions = [None, *(random_steering(seed) for seed in range(100, 102 + MAX_BATCH))]
    expected = [reference.text(user(LONG), steering) for steering in versions]
    assert len(set(expected)) == len(versions)
    digests = [steering and reference.save(steering) for steering in versions]
    for _cold_then_cached in range(2):
        assert [client.text(LONG, artifact=digest) for digest in digests] == expected


def test_a_prompt_longer_than_one_step_is_steered_throughout(client, reference):
    steering, messages = random_steering(200), user(LONG * 9)
    assert len(reference.model.chat.render(messages, steered=True)) > 2048
    answer = client.text(messages, artifact=reference.save(steering), max_tokens=3)
    assert answer == reference.text(messages, steering, 3)


def test_a_missing_artifact_is_an_error_until_it_is_stored(client, reference, store):
    steering = random_steering(300)
    data = Artifact(reference.model.ref, steering).to_bytes()
    digest = hashlib.sha256(data).hexdigest()
    store.delete(digest)
    for stream in [False, True] * MAX_BATCH:
        error = client.refusal(artifact=digest, stream=stream, status=500)
        assert error["code"] == "artifact_unusable"
    store.put(data)
    assert client.text(artifact=digest) == reference.text(user("Hello"), steering)


def test_an_unusable_artifact_is_never_an_unsteered_answer(client, reference, store, model):
    other = ModelRef(id=model.id, revision="0" * 40)
    for data, reason in [
        (b"not safetensors", "corrupt"),
        (Artifact(other, random_steering(1)).to_bytes(), "was made for"),
        (Artifact(model, random_steering(1, layers=(1, 4))).to_bytes(), "does not fit"),
        (Artifact(model, random_steering(1, width=32)).to_bytes(), "does not fit"),
    ]:
        assert reason in client.refusal(artifact=store.put(data), status=500)["message"]
    assert client.text() == reference.text(user("Hello"))


def test_the_largest_weights_harm_no_later_request(client, reference, mixed):
    def poison(size):
        steering = random_steering(400, MAX_RANK)
        a, b = steering.a.sign() * size, steering.b.sign() * size
        return reference.save(dataclasses.replace(steering, a=a, b=b))

    assert "overflow" in client.refusal(artifact=poison(3e38), status=500)["message"]
    client.texts_at_once([{"messages": LONG, "artifact": poison(9e6)}] * MAX_BATCH)
    requests, expected = mixed
    assert client.texts_at_once(requests) == expected
