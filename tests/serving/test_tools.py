"""`tools` and `response_format`: honoured on vLLM, refused by name on the transformers engine."""

import json

import pytest

from tests.serving.support import deltas, random_steering, streamed_text, user

SCHEMA = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}, "metric": {"type": "boolean"}},
    "required": ["city", "metric"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "place", "schema": SCHEMA}}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}
NAMED = {"type": "function", "function": {"name": "weather"}}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"a": 1}'}}
AFTER_A_CALL = [
    *user("Weather?"),
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Sunny."},
]


def assert_fits_schema(text):
    value = json.loads(text)
    assert value.keys() == {"city", "metric"}
    assert value["city"] in ("Oslo", "Lima")


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("tools", {"tools": [TOOL]}),
        ("messages", {"messages": AFTER_A_CALL}),
        ("response_format", {"response_format": {"type": "json_object"}}),
    ],
)
def test_the_transformers_engine_names_what_it_cannot_honour(transformers_client, param, fields):
    error = transformers_client.refusal(**fields)
    assert (error["param"], error["code"]) == (param, "unsupported_parameter")


def test_fields_that_ask_for_nothing_change_nothing(client):
    fields = {"tools": [TOOL], "tool_choice": "none", "response_format": {"type": "text"}}
    assert client.text(**fields) == client.text()


def test_a_steered_answer_follows_a_schema(vllm_client, reference):
    fields = {"artifact": reference.save(random_steering(1)), "max_tokens": 100}
    choice = vllm_client.complete(response_format=FORMAT, **fields)["choices"][0]
    assert choice["finish_reason"] == "stop"
    assert_fits_schema(choice["message"]["content"])
    chunks = vllm_client.chunks(response_format=FORMAT, **fields)
    assert streamed_text(chunks) == choice["message"]["content"]


def test_json_mode_opens_an_object(vllm_client):
    assert vllm_client.text(response_format={"type": "json_object"}).startswith("{")


@pytest.mark.parametrize("tool_choice", ["required", NAMED])
def test_a_tool_is_called_plain_and_streamed(vllm_client, reference, tool_choice):
    fields = {
        "artifact": reference.save(random_steering(1)),
        "tools": [TOOL],
        "tool_choice": tool_choice,
        "parallel_tool_calls": False,
        "max_tokens": 400,
        "frequency_penalty": 2,  # or the tiny model writes white space for ever
    }
    choice = vllm_client.complete(**fields)["choices"][0]
    [call] = choice["message"]["tool_calls"]
    assert choice["finish_reason"] == "tool_calls"
    assert call["id"] and call["function"]["name"] == "weather"
    assert_fits_schema(call["function"]["arguments"])

    chunks = vllm_client.chunks(**fields)
    parts = [part for delta in deltas(chunks) for part in delta.get("tool_calls", [])]
    assert parts[0]["id"] and parts[0]["function"]["name"] == "weather"
    arguments = "".join(part["function"].get("arguments", "") for part in parts)
    assert json.loads(arguments) == json.loads(call["function"]["arguments"])
    assert chunks[-1]["choices"][0]["finish_reason"] == "tool_calls"


def test_tools_and_their_results_reach_the_model(vllm_client, reference):
    tool = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
    shown = [{**message, "content": message["content"] or ""} for message in AFTER_A_CALL]
    shown[1]["tool_calls"] = [{"function": {"name": "weather", "arguments": {"a": 1}}}]
    chat = reference.model.chat
    tokens = reference.tokens(chat.render(shown, steered=False, tools=[tool]), None, 12)
    # vLLM's parser asks to see control tokens, since some models open a call with one.
    expected = chat.tokenizer.decode([t for t in tokens if t not in reference.model.stop_tokens])
    assert vllm_client.text(AFTER_A_CALL, tools=[tool]) == expected
    assert streamed_text(vllm_client.chunks(AFTER_A_CALL, tools=[tool])) == expected


@pytest.mark.parametrize(
    "arguments", ["{", '{"a": "\\ud800"}', "[" * 700 + "]" * 700], ids=["cut", "surrogate", "deep"]
)
def test_a_call_with_unreadable_arguments_is_the_callers_fault(client, arguments):
    call = CALL | {"function": {"name": "weather", "arguments": arguments}}
    error = client.refusal([*user("Weather?"), {"role": "assistant", "tool_calls": [call]}])
    assert (error["param"], "not JSON" in error["message"]) == ("messages", True)


@pytest.mark.parametrize("schema", [{"type": "nonsense"}, {"$ref": "#/missing"}, {"enum": []}])
def test_an_unusable_schema_is_refused(vllm_client, schema):
    unusable = {"type": "json_schema", "json_schema": {"schema": schema}}
    assert vllm_client.refusal(response_format=unusable)["param"] == "response_format"
    assert vllm_client.text()
