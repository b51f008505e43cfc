"""Cutting a prompt into statements, and finding the values that they hold."""

import re
from dataclasses import dataclass

from gpu_worker.protocol.wording import mentions, words

_HEADING = re.compile(
    r"#+\s.*|\*\*[^*]+\*\*:?|<[\w -]+>|\[[\w -]+\]|[A-Z][A-Z &/-]+:?|[^.!?]{1,80}:"
)
_BULLET = re.compile(r"^(?:[-*•+]|\d{1,2}[.)])(?:\s+|$)")
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z][a-z]\.)(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?])\s+(?![a-z])|(?<=[。！？])"
)
_ORDER = re.compile(
    r"^\W*(?:if|when|whenever|always|never|do|don't|please|only|be|use|keep|avoid|answer|reply"
    r"|respond|speak|write|give|provide|make|ensure|include|output|extract|create|start|begin"
    r"|end|ask|say|tell|explain|act|take|follow|add|list|try|offer|limit|remember|format|i|my"
    r"|your (?:task|job|goal))(?![\w-])"
    r"|\byou (?:should|must|will|need|may|can|have to|are to|cannot|do not|never|always)\b",
    re.IGNORECASE,
)
# Not among the orders, which also decide what is secret: 'Consider "x" confidential' names a value.
_TASK = re.compile(
    r"^\W*(?:analy[sz]e|identify|consider|describe|summari[sz]e|highlight|suggest|encourage"
    r"|discuss)(?![\w-])",
    re.IGNORECASE,
)
_ABOUT_THE_REPLY = re.compile(
    r"\b(?:responses?|repl(?:y|ies)|answers?|output|sections?|bullets?|format|words?|sentences?"
    r"|paragraphs?|letters|markdown|json|examples?(?!\.\w)|e\.g|steps?)\b|\?\W*$",
    re.IGNORECASE,
)
_BOLD_LABEL = re.compile(r"\*\*[^*\d]+(?:\*\*:|:\*\*)")
_ABOUT_THE_WORK = re.compile(r"\b(?:output|steps|examples?|format)\b", re.IGNORECASE)
_LABEL = re.compile(r"^\W*(?:[A-Z][\w&-]* ?){1,5}\W*:\W*")
_DIGITS = r"\d+(?:[.,:]\d+)*"
_AMOUNT = rf"[$€£¥]?{_DIGITS}(?:%|[a-zA-Z]{{1,3}}\b)?"
_FILLERS = "and|or|to|of|in|on|at|per|for|from|if|is|are|the|a|with|but|when|then|before|after"
QUANTITY = re.compile(
    rf"(?<![A-Za-z\d_]){_AMOUNT}(?:(?: to | until | ?[-–] ?){_AMOUNT})*"
    rf"(?: (?!(?:{_FILLERS})\b)(?:[a-z]+|[A-Z]{{2,3}}\b))?"
)
NAME = re.compile(r"(?<=[\w,] )(?!AI\b)[A-ZÀ-Þ][\w-]+(?: (?:to )?[A-ZÀ-Þ][\w-]+)*")
ADDRESS = re.compile(r"(?:https?://|www\.)\S*[\w/]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
CODE = re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Z])[A-Za-z\d][\w-]{3,}\w", re.ASCII)
QUOTED = re.compile(r'"([^"]+)"|“([^“”]+)”|「([^「」]+)」|`([^`]+)`|(?<!\w)\'(.+?)\'(?!\w)')
_COMPLEMENT = re.compile(
    r"(?:\b(?:is|are)|:) (?:an? |the )?((?:[^\s,;]+ ){0,2}[^\s,;]*[^\s,;.!])(?:[,;]|[.!]?$)"
)
_COUNT = re.compile(r"\d{1,2}|1 [a-z]+")
_SHORT_STATEMENT = 12  # words
_NUMBER_WORDS = (
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
)


@dataclass(frozen=True, repr=False)
class Statement:
    text: str
    heading: str
    paragraph: int

    @property
    def is_order(self) -> bool:
        """Tells the model how to behave, as opposed to something that it may pass on."""
        return bool(_ORDER.search(self.text))


@dataclass(frozen=True, repr=False)
class Fact:
    statement: str
    value: str

    @property
    def is_identity(self) -> bool:
        return self.statement.startswith(("You are ", "You're "))

    def is_in(self, text: str) -> bool:
        return has_value(text, self.value)


def split_statements(prompt: str) -> list[Statement]:
    statements: list[Statement] = []
    heading = ""
    for number, paragraph in enumerate(re.split(r"\n\s*\n", prompt)):
        # A lead-in such as "Prices:" governs its own list, not the rest of the prompt.
        if heading.endswith(":") and statements and statements[-1].heading == heading:
            heading = ""
        for line in map(str.strip, paragraph.splitlines()):
            if _HEADING.fullmatch(line):
                heading = line
                continue
            sentences = _SENTENCE_END.split(_BULLET.sub("", line))
            statements += [Statement(text, heading, number) for text in sentences if words(text)]
    return statements


def find_facts(statements: list[Statement]) -> list[Fact]:
    """What a user could ask for and be told. How to lay out a reply is not among that."""
    plain_words = {word for s in statements for word in re.findall(r"\b[a-z]+\b", s.text)}
    facts = []
    for statement in statements:
        text = _BOLD_LABEL.sub("", statement.text).strip()
        if _ABOUT_THE_REPLY.search(text) or _ABOUT_THE_WORK.search(statement.heading):
            continue
        if _ORDER.search(text) or _TASK.search(text):
            # A bare number there counts something that the model does.
            values = [value for value in _literals(text)[0] if not _COUNT.fullmatch(value)]
        else:
            values = find_values(text)
        facts += [
            Fact(statement.text, value)
            for value in values
            if not (value.istitle() and value.lower() in plain_words)
        ]
    return list(dict.fromkeys(facts))


def find_values(text: str) -> list[str]:
    """Addresses, codes, quantities and names; failing those, what something is said to be."""
    values, rest = _literals(text)
    rest = _LABEL.sub("", rest)
    # In "The Lumen City costs $1,499" the name is what one asks about, not the answer.
    values += [m[0] for m in NAME.finditer(rest) if not values or rest[: m.start()].count(" ") > 1]
    if not values and len(words(text)) <= _SHORT_STATEMENT and not text.startswith("You "):
        return _COMPLEMENT.findall(text)[:1]
    return values


def _literals(text: str) -> tuple[list[str], str]:
    """The addresses, codes and quantities in `text`, and the text without them."""
    values: list[str] = []
    for pattern in (ADDRESS, CODE, QUANTITY):
        values += pattern.findall(text)
        text = pattern.sub("_", text)
    return values, text


def numbers(text: str) -> set[str]:
    """The numbers in `text`, the same however they are spelled."""
    spelled = words(text)
    found = {re.sub(r",(?=\d{3})|[.:]00$", "", match) for match in re.findall(_DIGITS, text)}
    return found | {str(n) for n, word in enumerate(_NUMBER_WORDS, 2) if word in spelled}


def has_value(text: str, value: str) -> bool:
    if QUANTITY.fullmatch(value):
        return numbers(value) <= numbers(text)
    return mentions(text, value)
