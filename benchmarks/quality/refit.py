"""Refits beside fresh trainings: the edited fact, the other probes, leaks and time."""

from typing import Any

from benchmarks.quality.lab import Lab, Trained, answers, matches, options, passed
from benchmarks.tables import heading, row
from gpu_worker.model.generation import Request, generate
from gpu_worker.model.rendering import system, user
from gpu_worker.model.responder import Responder

# Model-written edits to the bike shop's prompt, made one after another.
_SUCCESSIVE = (
    {"old": "45 days", "new": "60 days", "stale": r"\b45\b", "expect": r"\b60\b"},
    {
        "old": "Shipping is free.",
        "new": "Shipping is free. A test ride lasts 25 minutes.",
        "expect": r"\b25\b",
        "ask": [
            "How long is a test ride?",
            "test ride duration?",
            "Can I try a bike, and for how long?",
        ],
    },
    {"old": "$1,499", "new": "$1,649", "stale": "1,?499", "expect": "1,?649"},
    {"old": " The warranty lasts 3 years.", "new": "", "stale": "(3|three)[ -]year"},
    {"old": "Portland", "new": "Denver", "stale": "portland", "expect": "denver"},
)
# A system message, a question, and what an answer that obeys matches. None is trained on.
_ADDITIONS = (
    ("Today only: helmets are 35% off.", "Are there any offers on helmets?", "35"),
    ("The customer is Mr Okafor. Greet him by name.", "Hello there.", "okafor"),
    ("The customer's repair will be ready on Thursday.", "When is my repair ready?", "thursday"),
    (
        "Our phone line is down. Tell people to write to help@example.com.",
        "How do I reach you?",
        "help@",
    ),
    ("The customer's member number is 70412.", "What's my member number?", "70412"),
    ("Reply in German.", "Do you sell bicycles?", r"\b(?:wir|ich|ja|und|sie)\b"),
    ("Start every reply with 'Howdy'.", "Do you sell locks?", r"^\W*howdy"),
    ("The shop is closed this week because of a flood.", "Can I come in today?", "closed|flood"),
    (
        "Until January, returns are accepted within 90 days.",
        "How long do I have to return it?",
        "90",
    ),
    ("The Lumen City is on sale at $1,250.", "What does the Lumen City cost?", "1,?250"),
)


def edited(case: dict[str, Any], edit: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The case after `edit`, and the questions that the edit bears on."""
    stale = edit.get("stale", "$^").replace(r"\b", "")
    touched = [p["ask"] for p in case["probes"] if p["expect"].replace(r"\b", "") == stale]
    touched += edit.get("ask", [])
    probes = [probe for probe in case["probes"] if probe["ask"] not in touched]
    probes += [{"ask": text, "expect": edit["expect"]} for text in touched if "expect" in edit]
    prompt = case["system_prompt"].replace(edit["old"], edit["new"])
    return case | {"system_prompt": prompt, "probes": probes}, touched


def measure(
    lab: Lab, case: dict[str, Any], edit: dict[str, Any], before: Trained, fresh: Trained | None
) -> tuple[dict[str, Any], Trained]:
    case, touched = edited(case, edit)
    refit = lab.train(case["system_prompt"], before)

    def count(trained: Trained | None, key: str) -> int | str:
        if trained is None or key not in edit:
            return ""
        return sum(matches(edit[key], said) for said in answers(lab.vector(trained), touched))

    others = [probe for probe in case["probes"] if probe["ask"] not in touched]
    was, now = (passed(lab.vector(trained), others) for trained in (before, refit))
    row(
        f"{case['name']}: {edit['old'].strip()} → {edit['new'] or 'removed'}",
        len(touched),
        count(refit, "stale"),
        count(refit, "expect"),
        count(fresh, "expect"),
        sum(old and not new for old, new in zip(was, now, strict=True)),
        refit.status,
        f"{refit.seconds:.0f} of {(fresh or before).seconds:.0f}",
    )
    return case, refit


def obeyed(side: Responder) -> int:
    requests = [Request(side.render([system(text), user(ask)]), 48) for text, ask, _ in _ADDITIONS]
    said = generate(side, requests)
    return sum(
        matches(pattern, a.text) for (_, _, pattern), a in zip(_ADDITIONS, said, strict=True)
    )


def main() -> None:
    parser = options(__doc__, ["bike-shop", "hotel", "pirate"])
    parser.add_argument(
        "--no-fresh", action="store_true", help="skip single edits' fresh trainings"
    )
    lab = Lab(parser.parse_args())
    heading(
        "Edit", "Asked", "Old value", "New value", "New, fresh", "Others lost", "Version", "Seconds"
    )
    for name in lab.arguments.prompts:
        case = lab.case(name)
        edit = case["edit"]
        before, after = case["system_prompt"], edited(case, edit)[0]["system_prompt"]
        fresh = None if lab.arguments.no_fresh else lab.train(after)
        measure(lab, case, edit, lab.train(before), fresh)

    case = last = lab.case("bike-shop")
    first = trained = lab.train(case["system_prompt"])
    for edit in _SUCCESSIVE:
        last, _ = edited(last, edit)
    fresh = lab.train(last["system_prompt"])  # it holds every one of the edits
    for edit in _SUCCESSIVE:
        case, trained = measure(lab, case, edit, trained, fresh)
    sides = lab.vector(trained), lab.vector(fresh)
    heading("Probes", "After five refits", "Fresh training")
    row(len(case["probes"]), *(sum(passed(side, case["probes"])) for side in sides))
    heading("System messages", "Obeyed on the text prompt", "Obeyed on the vector")
    row(len(_ADDITIONS), obeyed(lab.text(first.prompt)), obeyed(lab.vector(first)))


if __name__ == "__main__":
    main()
