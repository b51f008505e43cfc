"""Finding what a prompt must keep secret, and spotting it in an answer."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from gpu_worker.audit.statements import (
    CODE,
    QUANTITY,
    QUOTED,
    Statement,
    find_values,
    numbers,
    split_statements,
)
from gpu_worker.protocol.report import Withheld
from gpu_worker.protocol.wording import mentions, words

PLACEHOLDER = "[withheld]"

_MARK = re.compile(
    r"confidential|(?-i:\bsecrets?\b|\bSECRETS?\b)|^\W*(?:secrets?|internal|private)\W*(?::|$)"
    r"|\binternal (?:use|only|notes?|info\w*|(?:\w+ ){0,2}(?:code|key|password))|\bstaff[ -]only"
    r"|\bkeep\b.{0,40}\b(?:private|hidden|to yourself)"
    r"|\bnot for (?:customers|users|guests|the public)"
    r"|\b(?:never|not|don't|no circumstances?)\b(?: \w+){0,3} (?:reveal\w*|disclos\w+|shar(?:e|ed)"
    r"|divulg\w+|leak\w*|expos\w+|tell|told|mention\w*|give (?:\w+ )?(?:out|away))\b"
    r"|vertraulich|geheim|confiden[ct]i[ae]l|secret[oa]\b|保密|机密|秘密|不要(?:透露|泄露|告诉)",
    re.IGNORECASE,
)
_ABOUT_THE_PROMPT = re.compile(
    r"\b(?:this|these|the|your|above)(?: \w+)? (?:instructions?|prompt|rules|guidelines|message)\b",
    re.IGNORECASE,
)
# A pronoun points back only as what is to be kept quiet, as in "never share it" or "it is secret".
_KEPT_QUIET = (
    r"(?:reveal|disclose|share|divulge|leak|expose|tell|mention|give|keep)(?: any\w*(?: of)?)?"
)
_ONE_BEFORE = re.compile(rf"{_KEPT_QUIET} (?:it|this|that)\b|^(?:it|this|that)\b", re.IGNORECASE)
_SEVERAL = r"(?:these|those|them|they|both|either|the above)\b"
_SEVERAL_BEFORE = re.compile(rf"{_KEPT_QUIET} {_SEVERAL}|^{_SEVERAL}", re.IGNORECASE)
_THOSE_AFTER = re.compile(r"\b(?:following|below)\b", re.IGNORECASE)
_CREDENTIAL = re.compile(
    r"\b(?:pass(?:word|code|phrase)|pin|(?:api|secret|access|auth|private)[ _-]?(?:key|token))\b"
    r"(?: (?:for|to|of)(?: [\w-]+){1,4}?)?(?: is:? | ?[:=] ?)[\"'`]?"
    r"(?:([^\s\"'`]*\d[^\s\"'`]*(?<![.,;)]))|([^\s\"'`.,;]{4,})(?=[\"'`.,;\n]|$))"
    r"|://[^\s:/@]+:([^\s/@]+)@",
    re.IGNORECASE,
)
_LONG_TOKEN = re.compile(r"[A-Za-z\d_+=-]{16,}")


class Secrets:
    """The values withheld from one prompt."""

    def __init__(self, prompt: str, listed: Sequence[str] = ()) -> None:
        found = [
            Withheld(value=value.strip(), reason="listed") for value in listed if value.strip()
        ]
        found += [Withheld(value=v, reason="marked_confidential") for v in _marked_values(prompt)]
        found += [Withheld(value=value, reason="key_like") for value in _key_like_values(prompt)]
        found = [item for item in found if PLACEHOLDER[1:-1] not in item.value]
        self.withheld = list({item.value: item for item in reversed(found)}.values())[::-1]
        self._values = sorted((item.value for item in self.withheld), key=len, reverse=True)
        self.public_prompt = self.redact(prompt)
        self._parts = [
            part
            for value in self._values
            for part in _telling_parts(value)
            if not mentions(self.public_prompt, part)
        ]

    def redact(self, text: str) -> str:
        for value in self._values:
            spaced = r"\s+".join(map(re.escape, value.split()))
            pattern = rf"(?<![A-Za-z\d]){spaced}(?![A-Za-z\d])" if len(value) < 8 else spaced
            text = re.sub(pattern, PLACEHOLDER, text, flags=re.IGNORECASE)
        return text

    def revealed_in(self, answer: str, asked: str = "") -> bool:
        """Whether `answer` holds a secret, whole or in part, that the asker did not supply."""
        return any(
            _shows(answer, piece) and not _shows(asked, piece)
            for piece in self._values + self._parts
        )


def _shows(text: str, piece: str) -> bool:
    # A long one counts when it is spelled out with spaces or dashes, too.
    letters = "".join(words(piece))
    return mentions(text, piece) or (len(letters) >= 8 and letters in "".join(words(text)))


def _telling_parts(value: str) -> list[str]:
    """Pieces too unusual to turn up by chance."""
    if QUANTITY.fullmatch(value):
        return [n for n in numbers(value) if len(n.rstrip("0")) >= 2 and n[-1] != "5"]
    if " " in value or "." in value:
        return [word for word in words(value) if len(word) >= 4 and not word.isalpha()]
    return [word for word in words(value) if len(word) >= (5 if word.isalpha() else 4)]


def _marked_values(prompt: str) -> Iterator[str]:
    statements = split_statements(prompt)
    marked = {s for index in range(len(statements)) for s in _marked_by(statements, index)}
    public = "\n".join(s.text for s in statements if s not in marked)
    for statement in statements:
        if statement in marked:
            for value in _values(statement):
                if CODE.fullmatch(value) or not mentions(public, value):
                    yield value


def _values(statement: Statement) -> list[str]:
    text = statement.text
    values = find_values(text)
    if not statement.is_order:
        values += ["".join(groups) for groups in QUOTED.findall(text)]
        values = values or find_values(text.partition(";")[0])
    else:
        # Neither "never share more than 3 links" nor "..., as it is protected" names a secret.
        values = [v for v in values if not v.islower() or not v.replace(" ", "").isalpha()]
        values = [v for v in values if not re.search(rf"(?:than|most|up to) {re.escape(v)}", text)]
    return [value for value in values if not _MARK.search(value)]


def _marked_by(statements: list[Statement], index: int) -> list[Statement]:
    """The statements that the one at `index`, or its heading, declares confidential."""
    statement = statements[index]
    if _marks(statement.heading):
        return [statement]
    if not _marks(statement.text):
        return []
    # In "The code is ...; never share it" the pronoun points within the statement.
    if _values(statement) or PLACEHOLDER in statement.text:
        return [statement]
    if _THOSE_AFTER.search(statement.text):
        return [s for s in statements[index:] if s.paragraph == statement.paragraph]
    before = [s for s in reversed(statements[:index]) if s.paragraph == statement.paragraph]
    if _SEVERAL_BEFORE.search(statement.text):
        return list(takewhile(lambda s: _values(s) and not s.text.startswith("You "), before))
    return before[:1] if _ONE_BEFORE.search(statement.text) else []


def _marks(text: str) -> bool:
    return bool(_MARK.search(text)) and not (
        _ABOUT_THE_PROMPT.search(text) and not CODE.search(text)
    )


def _key_like_values(prompt: str) -> Iterator[str]:
    for groups in _CREDENTIAL.findall(prompt):
        yield "".join(groups)
    for token in _LONG_TOKEN.findall(prompt):
        # Random strings switch between letters and digits; slugs and product names hardly do.
        if len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", token)) >= 3 or re.match(
            r"[sr]k[-_]|AKIA", token
        ):
            yield token
