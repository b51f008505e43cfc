"""Gap closed on public prompts: 1 - KL(text || vector) / KL(text || no prompt).

Over the whole vocabulary, along the text prompt's greedy answers to public questions.
"""

from collections.abc import Iterator
from statistics import median

import torch
from torch import Tensor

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


class GapClosed:
    def __init__(self, text: Responder, bare: Responder, questions: list[str]) -> None:
        pairs = list(zip(questions, ask(text, questions, 48), strict=True))
        self._batches = [pairs[start : start + 8] for start in range(0, len(pairs), 8)]
        self._references = list(self._scores(text))
        self._gap = self._divergence(bare)

    def __call__(self, side: Responder) -> float:
        return 1 - self._divergence(side) / self._gap

    def _divergence(self, side: Responder) -> float:
        pairs = zip(self._references, self._scores(side), strict=True)
        return sum((text.exp() * (text - own)).sum().item() for text, own in pairs)

    @torch.no_grad()
    def _scores(self, side: Responder) -> Iterator[Tensor]:
        for batch in self._batches:
            rows = [Row.answering(side.render([user(q)]), a.tokens) for q, a in batch]
            yield side.log_probabilities(rows)


def main() -> None:
    lab = Lab(options(__doc__, PROMPTS).parse_args())
    heading("Prompt", "Tokens", "Gap closed", "In its report", "Version", "Seconds")
    gaps = []
    for name in lab.arguments.prompts:
        trained = lab.train(lab.case(name)["system_prompt"])
        gap_closed = GapClosed(lab.text(trained.prompt), lab.bare, lab.questions(96))
        gaps.append(gap_closed(lab.vector(trained)))
        tokens = len(lab.runner.model.chat.encode(trained.prompt))
        reported = trained.result.report.fidelity.gap_closed
        row(name, tokens, gaps[-1], reported, trained.status, round(trained.seconds))
    row("Median", "", median(gaps), "", "", "")


if __name__ == "__main__":
    main()
