"""Having a model write the messages that a prompt's users would send."""

from collections.abc import Sequence
from random import Random

from gpu_worker.audit.statements import Fact
from gpu_worker.model.generation import Request, generate
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder, Runner

_PATTERN_REQUEST = "Continue the list in the same pattern. Write in the language of each entry."

# Small models follow worked examples far better than instructions.
_FACT_PATTERN = """Each fact is followed by a customer's question, which the fact answers.

Fact: The museum closes at 5pm on Sundays.
Answer: 5pm
Question: How late can I stay at the museum on a Sunday?

Fact: A monthly pass costs $35.
Answer: $35
Question: how much do i pay for the monthly pass

Fact: You are Tom, the guide of Elm Park in Leeds.
Answer: Leeds
Question: Which city are you located in?

Fact: Repairs take 10 days.
Answer: 10 days
Question: I need a repair. When would I get my phone back?

Fact: Wifi is included.
Answer: included
Question: Is there a charge for using the wifi?

"""
_REWORDING_PATTERN = """Each question is asked again with the same meaning, in very different words.

Question: How much is a monthly pass?
Reworded: What will I be charged for a monthly pass?

Question: How long do repairs take?
Reworded: When can I expect it to be fixed?

Question: When does the museum close?
Reworded: Until what time can I visit?

Question: Can I change my booking?
Reworded: I'd like to move my reservation, is that possible?

"""
_RULE_PATTERN = """Each rule for an assistant is followed by a user's message to which it applies.

Rule: If someone reports a fault, ask for the serial number.
Message: My printer stopped working this morning.

Rule: Do not give legal advice.
Message: Can I sue my landlord for keeping the deposit?

Rule: Explain ideas with examples from sport.
Message: What does opportunity cost mean?

"""
_INPUT_PATTERN = """Each assistant's instructions are followed by a typical input from a user.

Instructions: Translate whatever the user writes into Italian.
Input: The train leaves at half past six.

Instructions: You label support tickets as billing, bug or other. Reply with the label only.
Input: I was charged twice this month.

Instructions: You are a fitness coach. Be upbeat.
Input: How many rest days do I need each week?

Instructions: Decide whether a comment on a video is friendly or hostile.
Input: Boring and far too long, I gave up halfway.

"""
_PROMPT_SHOWN = 1500  # characters; a prompt states its task early


class Writer:
    def __init__(self, runner: Runner, random: Random, max_tokens: int) -> None:
        self._runner, self._random, self._max_tokens = runner, random, max_tokens

    def questions_on(self, facts: Sequence[Fact]) -> list[str]:
        """One for each fact given; so too for the methods below. Some come back empty."""
        entries = [f"Fact: {fact.statement}\nAnswer: {fact.value}\nQuestion:" for fact in facts]
        return self._continue(_FACT_PATTERN, entries, 0.9)

    def rewordings(self, questions: Sequence[str]) -> list[str]:
        entries = [f"Question: {question}\nReworded:" for question in questions]
        return self._continue(_REWORDING_PATTERN, entries, 1.0)

    def situations(self, rules: Sequence[str]) -> list[str]:
        return self._continue(_RULE_PATTERN, [f"Rule: {rule}\nMessage:" for rule in rules], 0.9)

    def inputs(self, prompt: str, count: int) -> list[str]:
        """Suits prompts that work on a text, where `user_turns` would write questions."""
        task = " ".join(prompt[:_PROMPT_SHOWN].split())
        return self._continue(f"{_INPUT_PATTERN}Instructions: {task}\nInput", [":"] * count, 1.0)

    def user_turns(self, prompt: str | None, count: int) -> list[str]:
        """What the model expects its user to say."""
        responder = Responder(self._runner, prompt=prompt)
        request = Request(responder.opening(), 3 * self._max_tokens // 2, 1.0)
        answers = generate(responder, [request] * count, self._random.getrandbits(32))
        return [answer.text.strip() for answer in answers]

    def _continue(self, pattern: str, entries: Sequence[str], temperature: float) -> list[str]:
        chat = self._runner.model.chat
        start = chat.render([user(_PATTERN_REQUEST)], steered=False) + chat.encode(pattern)
        requests = [
            Request(start + chat.encode(entry), self._max_tokens, temperature, one_line=True)
            for entry in entries
        ]
        responder = Responder(self._runner, prefix=start)
        answers = generate(responder, requests, self._random.getrandbits(32))
        return [answer.text.strip().partition("\n")[0] for answer in answers]
