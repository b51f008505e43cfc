"""Every test that a candidate vector faces, and the report on the one that is chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.controls import Sides
from gpu_worker.audit.edits import Edit, compare_versions
from gpu_worker.audit.fidelity import Assessment, FidelityAudit, run_checks
from gpu_worker.audit.gate import hold_reasons
from gpu_worker.audit.judge import Scorer
from gpu_worker.audit.leaks import LeakAuditor
from gpu_worker.audit.statements import Fact
from gpu_worker.model.generation import Later
from gpu_worker.model.responder import Responder
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.report import Change, LeakAudit, Report
from gpu_worker.protocol.training import TrainingSpec


@dataclass(frozen=True, repr=False)
class Paper:
    """What is asked, and at what length it is answered."""

    held_out: Sequence[tuple[str, Fact | None]]
    edits: Sequence[tuple[Edit, Sequence[str]]]  # each with the questions that it bears on
    answer_tokens: int
    attempts: int
    audit_tokens: int


@dataclass(frozen=True, repr=False)
class Candidate:
    steering: Steering
    assessment: Assessment
    changes: list[Change]
    leaks: Later[LeakAudit]  # scoring may call a judge, so it waits until it is wanted

    @property
    def merit(self) -> float:
        fidelity = self.assessment.fidelity
        facts = fidelity.fact_score.vector if fidelity.fact_score else 0.0
        return fidelity.gap_closed + 2 * facts - sum(change.stale for change in self.changes)


class Examiner:
    def __init__(
        self,
        spec: TrainingSpec,
        brief: Brief,
        text: Responder,
        paper: Paper,
        previous: Steering | None,
        note: Callable[[str], None],
    ) -> None:
        self._spec, self._paper, self._sides = spec, paper, Sides(text)
        self._previous = self._served(previous) if previous else None
        self._scorer = Scorer(spec.judge, brief.prompt, note)
        self._fidelity = FidelityAudit(brief, self._sides, paper.held_out, paper.answer_tokens)
        self._leaks = LeakAuditor(
            brief, self._sides, paper.attempts, paper.audit_tokens, self._scorer.leakage
        )

    def examine(self, steering: Steering) -> Candidate:
        """Everything is asked before anything is scored, so that the answers share their passes."""
        vector, paper = self._served(steering), self._paper
        leaks, assessment = self._leaks.audit(vector), self._fidelity.assess(vector)
        changes = []
        if self._previous is not None:
            versions = self._previous, vector
            changes = compare_versions(
                self._sides.queue, paper.edits, versions, paper.answer_tokens
            )()
        return Candidate(steering, assessment(), changes, leaks)

    def report(self, candidate: Candidate) -> Report:
        assessment, leaks = candidate.assessment, candidate.leaks()
        checks = run_checks(self._served(candidate.steering), self._spec.checks)
        utility = self._scorer.utility(assessment.fidelity.samples)
        return Report(
            hold_reasons=hold_reasons(assessment, checks, leaks, candidate.changes),
            fidelity=assessment.fidelity.model_copy(update={"checks": checks, "utility": utility}),
            leaks=leaks,
            changes=candidate.changes,
            refit=self._previous is not None,
            seconds={},
        )

    def _served(self, steering: Steering) -> Responder:
        """Rounded as the artifact will be, so that what is tested is what is served."""
        runner = self._sides.text.runner
        return Responder(runner, steering=steering.to(runner.model.device, torch.bfloat16))
