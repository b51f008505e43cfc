"""Probes passed by the text prompt, the vector and the bare model, on cases."""

from benchmarks.quality.lab import CASES, Lab, options, passed
from benchmarks.tables import heading, row

_DRAWS = 4
_TEMPERATURE = 1.0  # what a chat request gets unless it names another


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
        sampled = [sum(passed(side, probes * _DRAWS, _TEMPERATURE)) / _DRAWS for side in sides]
        row(name, len(probes), *greedy, *sampled, trained.status, round(trained.seconds))


if __name__ == "__main__":
    main()
