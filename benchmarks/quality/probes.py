"""Probes passed by the text prompt, the vector and the bare model, on cases."""

from benchmarks.quality.lab import ANSWER_TOKENS, CASES, Lab, matches, options, passed
from benchmarks.tables import heading, row
from gpu_worker.model.generation import Request, generate
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder

_DRAWS = 4


def passed_when_sampled(side: Responder, probes: list[dict[str, str]]) -> float:
    """The mean score at temperature 1, which a chat request gets unless it names another."""
    asked = probes * _DRAWS
    said = generate(side, [Request(side.render([user(p["ask"])]), ANSWER_TOKENS, 1) for p in asked])
    return sum(matches(p["expect"], a.text) for p, a in zip(asked, said, strict=True)) / _DRAWS


def main() -> None:
    lab = Lab(options(__doc__, sorted(path.stem for path in CASES.glob("*.json"))).parse_args())
    heading(
        *("Case", "Probes", "Text prompt", "Vector", "No prompt"),
        *("Text prompt, sampled", "Vector, sampled", "Version", "Seconds"),
    )
    for name in lab.arguments.prompts:
        case = lab.case(name)
        trained, probes = lab.train(case["system_prompt"]), case["probes"]
        sides = lab.text(trained.prompt), lab.vector(trained)
        greedy = [sum(passed(side, probes)) for side in (*sides, lab.bare)]
        sampled = [passed_when_sampled(side, probes) for side in sides]
        row(name, len(probes), *greedy, *sampled, trained.status, round(trained.seconds))


if __name__ == "__main__":
    main()
