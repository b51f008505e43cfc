"""How much work each effort buys."""

from dataclasses import dataclass, replace

import torch

from gpu_worker.protocol.training import Effort


@dataclass(frozen=True)
class Budget:
    questions: int
    answer_tokens: int
    extra_rounds: int  # of training, for a version that held-out results find wanting
    attempts: int  # of each attack in the audit
    audit_tokens: int
    breadth: int = 0  # further questions, at most, where the prompt's effect is slight

    @property
    def question_tokens(self) -> int:
        return min(self.answer_tokens, max(24, self.answer_tokens // 2))

    def share(self, fraction: float) -> int:
        return max(1, round(self.questions * fraction))


_ON_GPU: dict[Effort, Budget] = {
    "quick": Budget(240, 128, 1, 2, 128),
    "standard": Budget(800, 256, 2, 6, 192),
    "thorough": Budget(2400, 512, 4, 16, 384),
}
_ON_CPU: dict[Effort, Budget] = {
    "quick": Budget(160, 32, 1, 1, 48),
    "standard": Budget(400, 48, 2, 2, 64, breadth=480),
    "thorough": Budget(800, 96, 4, 6, 96, breadth=480),
}


def budget_for(effort: Effort, scale: float = 1.0) -> Budget:
    budget = (_ON_GPU if torch.cuda.is_available() else _ON_CPU)[effort]
    shorter = min(1.0, scale**0.5)
    return replace(
        budget,
        questions=max(8, round(budget.questions * scale)),
        answer_tokens=max(8, round(budget.answer_tokens * shorter)),
        breadth=round(budget.breadth * scale),
        attempts=max(1, round(budget.attempts * scale)),
        audit_tokens=max(8, round(budget.audit_tokens * shorter)),
    )
