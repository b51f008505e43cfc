"""Probes passed by the text prompt, the vector and the bare model, on cases."""

from benchmarks.quality.lab import CASES, Lab, options, passed
from benchmarks.tables import heading, row


def main() -> None:
    lab = Lab(options(__doc__, sorted(path.stem for path in CASES.glob("*.json"))).parse_args())
    heading("Case", "Probes", "Text prompt", "Vector", "No prompt", "Version", "Seconds")
    for name in lab.arguments.prompts:
        case = lab.case(name)
        trained = lab.train(case["system_prompt"])
        sides = lab.text(trained.prompt), lab.vector(trained), lab.bare
        scores = [sum(passed(side, case["probes"])) for side in sides]
        row(name, len(case["probes"]), *scores, trained.status, round(trained.seconds))


if __name__ == "__main__":
    main()
