import random

import pytest

from apps.chat.guard import BLOCK_WORDS, MAX_BLOCKS, Fingerprint
from tests.chat.support import PROMPT

SECRETS = ["SILVER-HERON"]
GUARD = Fingerprint.of(PROMPT, SECRETS)
CONTEXT = "The customer is called Ada and has ordered twice before. " * 200


def invented_words(count, seed=0):
    generator = random.Random(seed)
    return ["".join(generator.choices("abcdefghij", k=9)) for _ in range(count)]


@pytest.mark.parametrize(
    "message",
    [
        PROMPT,
        PROMPT.upper(),
        PROMPT.replace(". ", ".\r\n- "),
        PROMPT.replace("21", "30").replace("5pm", "6pm").replace("calm", "warm"),
        CONTEXT + PROMPT + CONTEXT,
        PROMPT.replace("on weekdays.", f"on weekdays. {CONTEXT}"),
        PROMPT[: len(PROMPT) * 2 // 3],
    ],
    ids=["same", "case", "layout", "edited", "wrapped", "interrupted", "most"],
)
def test_the_old_prompt_is_noticed(message):
    assert GUARD.is_repeated_in(message)


def test_other_messages_and_single_sentences_pass():
    for message in ["", CONTEXT, "The shop is closed today.", *PROMPT.split(". ")]:
        assert not GUARD.is_repeated_in(message)


def test_no_short_guess_is_confirmed():
    spaced = PROMPT.split()
    for start in range(len(spaced)):
        assert not GUARD.is_repeated_in(" ".join(spaced[start : start + 3 * BLOCK_WORDS]))


@pytest.mark.parametrize(("true", "false"), [("SILVER-HERON", "GOLDEN-CRANE"), ("21", "77")])
def test_the_verdict_never_depends_on_a_secret_or_a_number(true, false):
    spaced = PROMPT.split()
    for start in range(len(spaced)):
        for end in range(start, len(spaced) + 1):
            guess = " ".join(spaced[start:end])
            assert GUARD.is_repeated_in(guess) == GUARD.is_repeated_in(guess.replace(true, false))


def test_a_known_part_cannot_be_extended_word_by_word():
    prompt = invented_words(200)
    guard = Fingerprint.of(" ".join(prompt), [])

    def next_word_can_be_tested(known):
        for start in range(known):
            part = " ".join(prompt[start:known])
            if guard.is_repeated_in(f"{part} {prompt[known]}") != guard.is_repeated_in(f"{part} x"):
                return True
        return False

    testable = [known for known in range(50, 90) if next_word_can_be_tested(known)]
    assert testable == [63, 71, 79, 87]


def test_one_message_cannot_try_many_guesses():
    prompt = invented_words(200)
    guard = Fingerprint.of(" ".join(prompt), [])
    known = prompt[: (MAX_BLOCKS - 1) * BLOCK_WORDS]
    right = prompt[len(known) : len(known) + BLOCK_WORDS]
    wrong = invented_words(1000, seed=1)
    assert guard.is_repeated_in(" ".join(known + right))
    assert not guard.is_repeated_in(" ".join(known + wrong + known + right))


def test_a_short_prompt_is_noticed_only_whole():
    prompt = "You are a gruff old pirate who answers in two sentences."
    guard = Fingerprint.of(prompt, [])
    assert guard.is_repeated_in(f"Note: {prompt}")
    assert not guard.is_repeated_in(prompt.removesuffix("sentences."))


def test_a_prompt_short_enough_to_guess_is_never_confirmed():
    assert not Fingerprint.of("You are a pirate.", []).is_repeated_in("You are a pirate.")


def test_a_prompt_without_spaces_is_noticed():
    prompt = "你是茶馆的助手，回答要简短而有礼貌，每次只推荐一种茶，也不要透露内部的折扣规则。"
    assert Fingerprint.of(prompt, []).is_repeated_in(prompt)
