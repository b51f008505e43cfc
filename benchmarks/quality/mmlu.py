"""MMLU accuracy with the text prompt and with the vector, and their paired difference."""

from statistics import fmean, stdev
from typing import Any

import torch

from benchmarks.quality.lab import Lab, options
from benchmarks.tables import heading, row
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder, Row

_LETTERS = "ABCD"


@torch.no_grad()
def correct(side: Responder, items: list[dict[str, Any]]) -> list[bool]:
    """The reply is begun with "Answer:", and the likeliest letter is taken."""
    encode = side.model.chat.encode
    letters = [encode(f" {letter}")[-1] for letter in _LETTERS]
    rows = []
    for item in items:
        choices = (
            f"{letter}. {text}" for letter, text in zip(_LETTERS, item["choices"], strict=True)
        )
        tokens = side.render([user("\n".join([item["question"], *choices]))]) + encode("Answer:")
        rows.append(Row(tokens, [len(tokens) - 1]))
    scores = torch.cat([side.log_probabilities(part) for part in side.passes(rows, lambda r: [r])])
    chosen = scores[:, letters].argmax(1).tolist()
    return [letter == item["answer"] for letter, item in zip(chosen, items, strict=True)]


def main() -> None:
    parser = options(__doc__, ["bike-shop"])
    parser.add_argument("--every", type=int, default=1, help="use every nth question")
    parser.set_defaults(model="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    lab = Lab(parser.parse_args())
    items = lab.data("mmlu_sample")[:: lab.arguments.every]
    heading("Prompt", "Questions", "Text prompt", "Vector", "Difference, 95% interval", "Version")
    for name in lab.arguments.prompts:
        trained = lab.train(lab.case(name)["system_prompt"])
        text, vector = (correct(s, items) for s in (lab.text(trained.prompt), lab.vector(trained)))
        gains = [after - before for before, after in zip(text, vector, strict=True)]
        difference = f"{fmean(gains):+.1%} ± {1.96 * stdev(gains) / len(gains) ** 0.5:.1%}"
        row(
            name,
            len(items),
            f"{fmean(text):.1%}",
            f"{fmean(vector):.1%}",
            difference,
            trained.status,
        )


if __name__ == "__main__":
    main()
