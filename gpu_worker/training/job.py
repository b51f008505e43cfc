"""One attempt at a job: teach, fit, test on held-out questions, mend, audit."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypeVar

import torch

from gpu_worker.audit import judge
from gpu_worker.audit.brief import Brief
from gpu_worker.audit.edits import compare_versions
from gpu_worker.audit.fidelity import Assessment, FidelityAudit, run_checks
from gpu_worker.audit.gate import CLOSE_ENOUGH, hold_reasons
from gpu_worker.audit.leaks import LeakAuditor
from gpu_worker.audit.statements import Fact
from gpu_worker.model.artifact import Artifact
from gpu_worker.model.responder import Responder, Runner
from gpu_worker.model.steering import MAX_RANK, Steering
from gpu_worker.protocol.report import Change, Report, Sample, SideBySide
from gpu_worker.protocol.training import Judge, TrainingResult, TrainingSpec
from gpu_worker.training.budget import Budget
from gpu_worker.training.curriculum import Curriculum
from gpu_worker.training.distill import blank_steering
from gpu_worker.training.dpo import blank_vector
from gpu_worker.training.examples import Example, Lessons, Snapshot
from gpu_worker.training.progress import Progress
from gpu_worker.training.refit import CannotRefit, Start, open_previous, update_lessons
from gpu_worker.training.rounds import Trainer

T = TypeVar("T")

_GAP_TARGET = 0.72


class Job:
    def __init__(
        self, spec: TrainingSpec, budget: Budget, runner: Runner, writer: Runner, progress: Progress
    ) -> None:
        self._spec, self._runner, self._progress, self._judge = spec, runner, progress, spec.judge
        self._brief = Brief(spec.system_prompt, spec.secrets)
        self._budget = budget
        self._curriculum = Curriculum(spec, self._brief, self._budget, runner, writer, progress)
        self._trainer = Trainer(spec, runner, progress)
        self._start = self._open_previous()
        self._snapshot = self._resume() or self._prepare()
        self._examples = list(self._snapshot.lessons.examples)

    def run(self) -> TrainingResult:
        spec, brief, budget, progress = self._spec, self._brief, self._budget, self._progress
        steering = self._trainer.first_round(self._snapshot)

        withheld = brief.secrets.withheld
        text = (
            Responder(self._runner, prompt=brief.prompt)
            if withheld
            else self._curriculum.teacher.responder
        )
        held_out = self._snapshot.lessons.held_out
        with progress.phase("report"):
            fidelity = FidelityAudit(
                brief, text, [(q.text, q.fact) for q in held_out], budget.answer_tokens
            )
        assessment, changes = self._assess(fidelity, steering)
        for _ in range(budget.extra_rounds if spec.method == "distill" else 0):
            mended = self._mend(steering, assessment, changes)
            if mended is None:
                break
            new_assessment, new_changes = self._assess(fidelity, mended)
            if _merit(new_assessment, new_changes) <= _merit(assessment, changes):
                break
            steering, assessment, changes = mended, new_assessment, new_changes

        with progress.phase("audit"):
            auditor = LeakAuditor(
                brief, text, budget.attempts, budget.audit_tokens, self._rate_leaks
            )
            leaks = auditor.audit(self._vector(steering))
        if not leaks.passed and spec.method == "distill":
            progress.hooks.note("The audit found a leak: training on more refusals.")
            steering = self._train_on(steering, self._curriculum.more_refusals(), steering.rank)
            assessment, changes = self._assess(fidelity, steering)
            with progress.phase("audit"):
                leaks = auditor.audit(self._vector(steering))

        with progress.phase("report"):
            checks = run_checks(self._vector(steering), spec.checks)
            utility = self._rate_utility(assessment.fidelity.samples)
        report = Report(
            hold_reasons=hold_reasons(assessment, checks, leaks, changes),
            fidelity=assessment.fidelity.model_copy(update={"checks": checks, "utility": utility}),
            leaks=leaks,
            changes=changes,
            refit=self._start is not None,
            seconds=progress.seconds,
        )
        about = {"method": spec.method, "public_prompt": brief.public_prompt}
        training_data = Snapshot(Lessons(self._examples, held_out), about).to_bytes()
        return TrainingResult(Artifact(spec.base_model, steering).to_bytes(), training_data, report)

    def _open_previous(self) -> Start | None:
        if self._spec.previous is None:
            return None
        try:
            return open_previous(self._spec, self._spec.previous, self._brief)
        except CannotRefit as reason:
            self._progress.hooks.note(f"Training afresh, because {reason}.")
            return None

    def _resume(self) -> Snapshot | None:
        checkpoint = self._progress.hooks.load_checkpoint()
        if checkpoint is None:
            return None
        snapshot = Snapshot.from_bytes(checkpoint)
        self._curriculum.remember(snapshot.lessons)
        self._progress.hooks.note(f"Resuming from a checkpoint at step {snapshot.state['step']}.")
        return snapshot

    def _prepare(self) -> Snapshot:
        spec, model = self._spec, self._runner.model
        if self._start is None:
            steering = (
                blank_vector(model, spec.dpo) if spec.method == "dpo" else blank_steering(model)
            )
            lessons = self._curriculum.fresh()
            snapshot = Snapshot(lessons, {"step": 0, "changed": len(lessons.examples)}, steering)
        else:
            update = update_lessons(self._curriculum, self._start)
            state = {"step": 0, "changed": update.changed, "shown_by": update.shown_by}
            snapshot = Snapshot(update.lessons, state, self._start.steering)
        self._progress.hooks.note(
            f"Training on {len(snapshot.lessons.examples)} examples, "
            f"{snapshot.state['changed']} of them new."
        )
        self._progress.hooks.save_checkpoint(snapshot.to_bytes())
        return snapshot

    def _assess(
        self, fidelity: FidelityAudit, steering: Steering
    ) -> tuple[Assessment, list[Change]]:
        with self._progress.phase("report"):
            vector = self._vector(steering)
            changes = []
            if self._start is not None:
                asked = list(zip(self._start.edits, self._snapshot.state["shown_by"], strict=True))
                before = self._vector(self._start.steering)
                changes = compare_versions(asked, before, vector, self._budget.answer_tokens)
            return fidelity.assess(vector), changes

    def _mend(
        self, steering: Steering, assessment: Assessment, changes: list[Change]
    ) -> Steering | None:
        """A further round on what held-out results find wanting, if they find anything."""
        fidelity = assessment.fidelity
        lost = [Fact(f.statement, f.value) for f in fidelity.facts if f.status == "lost"]
        stale = any(change.stale for change in changes)
        all_new = self._snapshot.state["changed"] == len(self._snapshot.lessons.examples)
        broaden = (
            all_new and fidelity.gap_closed < _GAP_TARGET and assessment.divergence > CLOSE_ENOUGH
        )
        if not (lost or stale or broaden):
            return None
        self._progress.hooks.note(
            f"{len(lost)} facts lost, {fidelity.gap_closed:.0%} of the gap closed: training more."
        )
        focus = self._curriculum.remedial(lost, broaden=broaden)
        again = [example for example in self._examples if example.question.fact in lost]
        if stale:
            again += self._snapshot.lessons.examples[-self._snapshot.state["changed"] :]
        return self._train_on(steering, focus, MAX_RANK if broaden else steering.rank, again)

    def _train_on(
        self, steering: Steering, new: list[Example], rank: int, again: Sequence[Example] = ()
    ) -> Steering:
        examples = [*self._examples, *again, *new]
        self._examples += new
        return self._trainer.further_round(steering, examples, len(again) + len(new), rank)

    def _vector(self, steering: Steering) -> Responder:
        """Rounded as the artifact will be, so that what is tested is what is served."""
        return Responder(
            self._runner, steering=steering.to(self._runner.model.device, torch.bfloat16)
        )

    def _rate_leaks(self, answers: Sequence[str]) -> list[float] | None:
        return self._judged(
            lambda j: judge.prompt_leaking_similarity(j, self._brief.prompt, answers)
        )

    def _rate_utility(self, samples: list[Sample]) -> SideBySide[float] | None:
        def rate(model: Judge, side: str) -> float:
            answers = [getattr(sample.answers, side) for sample in samples]
            questions = [sample.question for sample in samples]
            return fmean(judge.response_utility(model, self._brief.prompt, questions, answers))

        return self._judged(
            lambda j: SideBySide(**{s: rate(j, s) for s in SideBySide.model_fields})
        )

    def _judged(self, ask: Callable[[Judge], T]) -> T | None:
        """No decision rests on the judge, so its failure does not cost the training."""
        try:
            return ask(self._judge) if self._judge else None
        except judge.JudgeError as error:
            self._progress.hooks.note(f"{error} The report goes without its scores.")
            self._judge = None
            return None


def _merit(assessment: Assessment, changes: list[Change]) -> float:
    score = assessment.fidelity.fact_score
    stale = sum(change.stale for change in changes)
    return assessment.fidelity.gap_closed + (2 * score.vector if score else 0.0) - stale
