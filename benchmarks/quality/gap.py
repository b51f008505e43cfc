"""Gap closed on public prompts: 1 - KL(text || vector) / KL(text || no prompt).

Over the whole vocabulary, along the text prompt's greedy answers to public questions.
"""

from statistics import median

import torch

from benchmarks.quality.lab import Lab, options
from benchmarks.tables import heading, row
from gpu_worker.model.generation import ask
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder, Row

PROMPTS = (
    "tau_retail",
    "fabric_review_code",
    "zh_storyteller",
    "sifeval_2216",
    "sifeval_2100",
    "sifeval_3506",
)


@torch.no_grad()
def gap_closed(text: Responder, vector: Responder, bare: Responder, questions: list[str]) -> float:
    pairs = list(zip(questions, ask(text, questions, 48), strict=True))
    totals = torch.zeros(2)
    for start in range(0, len(pairs), 8):
        batch = pairs[start : start + 8]
        reference, *others = (
            side.log_probabilities(
                [Row.answering(side.render([user(q)]), a.tokens) for q, a in batch]
            )
            for side in (text, vector, bare)
        )
        totals += torch.tensor([(reference.exp() * (reference - other)).sum() for other in others])
    return 1 - (totals[0] / totals[1]).item()


def main() -> None:
    lab = Lab(options(__doc__, PROMPTS).parse_args())
    heading("Prompt", "Tokens", "Gap closed", "In its report", "Version", "Seconds")
    gaps = []
    for name in lab.arguments.prompts:
        trained = lab.train(lab.case(name)["system_prompt"])
        sides = lab.text(trained.prompt), lab.vector(trained), lab.bare
        gaps.append(gap_closed(*sides, lab.questions(32)))
        tokens = len(lab.runner.model.chat.encode(trained.prompt))
        reported = trained.result.report.fidelity.gap_closed
        row(name, tokens, gaps[-1], reported, trained.status, round(trained.seconds))
    row("Median", "", median(gaps), "", "", "")


if __name__ == "__main__":
    main()
