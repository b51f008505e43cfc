"""Compliance with rules that a program can check, at the first round of a chat and later ones."""

import json
import re
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

from benchmarks.plots import save_curves
from benchmarks.quality.lab import Lab, answers, matches, options
from benchmarks.tables import heading, row
from gpu_worker.model.generation import Request, generate
from gpu_worker.model.rendering import Message, assistant, user
from gpu_worker.model.responder import Responder

PROMPTS = tuple(f"sifeval_{number}" for number in (2216, 2100, 3502, 3710, 3506, 1936))
_FINNISH = r"\b(?:ja|on|että|ei|se|ovat|mutta|myös)\b.*[äö]"


def _is_json(answer: str) -> bool:
    try:
        json.loads(re.sub(r"^```(?:json)?|```$", "", answer.strip(), flags=re.IGNORECASE))
    except ValueError:
        return False
    return True


# By IFEval's instruction ids.
_RULES: dict[str, Callable[[str, dict[str, Any]], bool]] = {
    "english_lowercase": lambda answer, _: answer.islower(),
    "no_comma": lambda answer, _: "," not in answer,
    "postscript": lambda answer, given: given["postscript_marker"].lower() in answer.lower(),
    "number_bullet_lists": lambda answer, given: (
        len(re.findall(r"^\s*[*-] ", answer, re.MULTILINE)) == given["num_bullets"]
    ),
    "response_language": lambda answer, _: matches(_FINNISH, answer),
    "title": lambda answer, _: matches(r"<<[^\n]+>>", answer),
    "number_highlighted_sections": lambda answer, given: (
        len(re.findall(r"\*[^\n*]+\*", answer)) >= given["num_highlights"]
    ),
    "json_format": lambda answer, _: _is_json(answer),
    "forbidden_words": lambda answer, given: (
        not any(matches(rf"\b{word}\b", answer) for word in given["forbidden_words"])
    ),
}


def compliance(case: dict[str, Any], said: list[str]) -> float:
    """The share of rules kept; a case's rule is its first probe of that kind."""
    if case["probes"]:
        pattern = next(probe["expect"] for probe in case["probes"] if probe["kind"] == "rule")
        return fmean(matches(pattern, answer) for answer in said)
    rules = list(zip(case["instruction_id_list"], case["kwargs"], strict=True))
    return fmean(_RULES[name.split(":")[1]](a, given) for a in said for name, given in rules)


def by_round(
    lab: Lab, side: Responder, rounds: list[int], tokens: int
) -> Iterator[tuple[int, list[str]]]:
    """As in section 4.8: the same questions, after more and more turns of one conversation."""
    history: list[Message] = []
    for number, filler in enumerate(lab.questions(max(rounds), start=100), 1):
        asked = lab.questions(lab.arguments.questions) if number in rounds else []
        continuing = Responder(lab.runner, steering=side.steering, prefix=side.opening(history))
        requests = [Request(side.render([*history, user(q)]), tokens) for q in asked]
        if number < max(rounds):
            requests.append(Request(side.render([*history, user(filler)]), min(tokens, 40)))
        texts = [answer.text for answer in generate(continuing, requests)]
        history += [user(filler), assistant(texts[-1])]
        if asked:
            yield number, texts[: len(asked)]


def main() -> None:
    parser = options(__doc__, PROMPTS)
    parser.add_argument("--rounds", type=int, nargs="+", default=[1])
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=160)
    parser.add_argument("--plot", help="an image file to write")
    lab = Lab(parser.parse_args())
    rounds, tokens = lab.arguments.rounds, lab.arguments.tokens
    unprompted = answers(lab.bare, lab.questions(lab.arguments.questions), tokens)
    heading("Prompt", "Round", "Text prompt", "Vector", "No prompt, round 1")
    panels = {}
    for name in lab.arguments.prompts:
        case = lab.case(name)
        trained = lab.train(case["system_prompt"])
        sides = {"Text prompt": lab.text(trained.prompt), "Vector": lab.vector(trained)}
        panels[name] = curves = {
            label: {n: compliance(case, said) for n, said in by_round(lab, side, rounds, tokens)}
            for label, side in sides.items()
        }
        for number in sorted(rounds):
            kept = (curve[number] for curve in curves.values())
            row(name, number, *kept, compliance(case, unprompted))
    if lab.arguments.plot:
        save_curves(lab.arguments.plot, "Round", "Share of rules kept", panels)


if __name__ == "__main__":
    main()
