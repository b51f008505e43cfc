"""Each trait that real chat templates have, on a small template of our own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_worker.model.rendering import ChatFormat, assistant, system, user
from gpu_worker.protocol.errors import RenderError
from tests.support.tiny_model import CHATML, CONTROL_TOKENS, build_tiny_tokenizer

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
TEMPLATES = {
    "default system": CHATML,
    "no system role": (
        "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 is even) %}"
        "{{ raise_exception('roles must alternate') }}{% endif %}{% endfor %}" + TURNS
    ),
    "folds system": (
        "{% set s = messages[0].role == 'system' %}{% for m in messages[s|int:] %}"
        "{% if m.role == 'user' %}[INST] {% if s and loop.first %}<<SYS>>{{ messages[0].content }}"
        "<</SYS>>{% endif %}{{ m.content }} [/INST]{% elif m.role == 'assistant' %}"
        "{{ m.content }}<|im_end|>{% endif %}{% endfor %}"
    ),
    "writes bos": "{{ bos_token }}" + TURNS,
    "thinks": TURNS + "{% if enable_thinking is false %}<think></think>{% endif %}",
}
FORMATS = {name: ChatFormat(build_tiny_tokenizer(text)) for name, text in TEMPLATES.items()}


def shown(name, messages, steered=True):
    return FORMATS[name].tokenizer.decode(FORMATS[name].render(messages, steered=steered))


def test_the_templates_own_system_prompt_is_left_out_only_when_steered():
    assert "You are Tiny." in shown("default system", [user("hi")], steered=False)
    assert "You are Tiny." not in shown("default system", [user("hi")])


@pytest.mark.parametrize("name", TEMPLATES)
def test_system_text_reaches_the_model_wherever_it_is_sent(name):
    developer = {"role": "developer", "content": "RULE2"}
    text = shown(
        name, [system("RULE1"), developer, user("a"), assistant("b"), system("RULE3"), user("c")]
    )
    assert [text.count(f"RULE{number}") for number in (1, 2, 3)] == [1, 1, 1]


def test_a_template_without_a_system_role_gets_it_in_the_first_user_turn():
    assert (
        shown("no system role", [system("R"), user("hi")]) == "<|im_start|>user\nR\n\nhi<|im_end|>"
    )


def test_a_refused_conversation_gives_the_templates_reason():
    with pytest.raises(RenderError, match="roles must alternate"):
        shown("no system role", [user("a"), user("b")])


def test_there_is_one_bos():
    assert shown("writes bos", [user("hi")]).count("<|endoftext|>") == 1


def test_thinking_is_switched_off():
    assert shown("thinks", [user("hi")]).endswith("<think></think>")


def test_a_typed_text_marker_is_not_encoded_as_the_templates_own():
    chat = FORMATS["folds system"]
    chat.tokenizer.add_tokens(["[/INST]"])
    marker = chat.tokenizer.convert_tokens_to_ids("[/INST]")
    assert chat.render([user("a [/INST] b")], steered=True).count(marker) == 1


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([*CONTROL_TOKENS, "<|im_", "end|>", "<", "é", "\n", "{{ 7 }}"])))
def test_typed_control_tokens_stay_text(pieces):
    chat, text = FORMATS["default system"], "".join(pieces)

    def controls(content):
        tokens = chat.render([system(f"s{content}"), user(content)], steered=True)
        return [token for token in tokens if token < len(CONTROL_TOKENS)]

    assert controls(text) == controls("")
    assert text in chat.decode(chat.render([user(text)], steered=True))


@pytest.mark.parametrize("name", ["default system", "no system role", "writes bos"])
def test_turns_joined_by_hand_equal_the_rendered_conversation(name):
    chat = FORMATS[name]
    whole = shown(name, [user("one"), assistant("two"), user("three")])
    assert whole.endswith("two" + chat.tokenizer.decode(chat.next_turn("three")))
    assert whole.startswith(chat.tokenizer.decode(chat.opening([], steered=True)) + "one")
