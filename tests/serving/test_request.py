"""What the gateway and the worker accept as a chat request."""

import json

import pytest

from gpu_worker.protocol.chat import MAX_BODY_BYTES, ChatError, ChatRequest, parse_chat_request
from tests.serving.support import user


def parse(**fields):
    return parse_chat_request(json.dumps({"model": "m", "messages": user("Hi"), **fields}).encode())


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"logprobs": True}, "logprobs"),
        ({"top_logprobs": 3}, "top_logprobs"),
        ({"logit_bias": {"1": 100}}, "logit_bias"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"seed": 2**64}, "seed"),
        ({"temperature": float("nan")}, "temperature"),
        ({"temperature": "1"}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 1000}, "n"),
        ({"stop": ["a", 1]}, "stop[1]"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": {"type": "function"}}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        (
            {"response_format": {"json_schema": {"schema": {"enum": [*range(50_000)]}}}},
            "response_format.json_schema.schema",
        ),
        ({"messages": []}, "messages"),
        ({"messages": user(None)}, "messages[0]"),
        ({"messages": user([{"type": "image_url", "image_url": {}}])}, "messages[0].content"),
        ({"messages": [{"role": "secret role", "content": "a"}]}, "messages[0].role"),
    ],
)
def test_a_refusal_names_the_field_and_quotes_nothing(fields, param):
    with pytest.raises(ChatError) as refused:
        parse(**fields)
    assert (refused.value.status, refused.value.param) == (400, param)
    assert param in str(refused.value)
    assert "secret" not in str(refused.value)


def test_nulls_neutral_values_and_unknown_fields_mean_the_defaults():
    nulls = dict.fromkeys(ChatRequest.model_fields.keys() - {"model", "messages"})
    assert parse(**nulls, logprobs=False, logit_bias={}, user="u", store=True) == parse()


def test_white_space_is_kept():
    request = parse(stop="\n", messages=user(" a\r\n"))
    assert (request.stop, request.messages[0].content) == (["\n"], " a\r\n")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"[]", 400),
        (b'{"model": "\xff"}', 400),
        (b'{"model": "m", "messages": [{"role": "user", "content": "\\ud800"}]}', 400),
        (b"[" * 1_000_000, 400),
        (b" " * (MAX_BODY_BYTES + 1), 413),
    ],
    ids=["empty", "list", "not UTF-8", "lone surrogate", "nested", "large"],
)
def test_malformed_bodies_are_refused(body, status):
    with pytest.raises(ChatError) as refused:
        parse_chat_request(body)
    assert refused.value.status == status
