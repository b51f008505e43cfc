"""One attempt at a job: teach, fit, test on held-out questions, mend, audit."""

from collections.abc import Sequence

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.examination import Candidate, Examiner, Paper
from gpu_worker.audit.gate import CLOSE_ENOUGH
from gpu_worker.audit.statements import Fact
from gpu_worker.model.artifact import Artifact
from gpu_worker.model.responder import Responder, Runner
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.training import TrainingResult, TrainingSpec
from gpu_worker.training.budget import Budget
from gpu_worker.training.curriculum import Curriculum
from gpu_worker.training.distill import blank_steering
from gpu_worker.training.dpo import blank_vector
from gpu_worker.training.examples import Example, Lessons, Snapshot
from gpu_worker.training.progress import Progress
from gpu_worker.training.refit import CannotRefit, Start, open_previous, update_lessons
from gpu_worker.training.rounds import Trainer

_GAP_TARGET = 0.72


class Job:
    def __init__(
        self, spec: TrainingSpec, budget: Budget, runner: Runner, writer: Runner, progress: Progress
    ) -> None:
        self._spec, self._runner, self._progress = spec, runner, progress
        self._brief = Brief(spec.system_prompt, spec.secrets)
        self._budget = budget
        self._curriculum = Curriculum(spec, self._brief, self._budget, runner, writer, progress)
        self._trainer = Trainer(spec, runner, progress)
        self._start = self._open_previous()
        self._snapshot = self._resume() or self._prepare()
        self._examples = list(self._snapshot.lessons.examples)

    def run(self) -> TrainingResult:
        spec, progress, examiner = self._spec, self._progress, self._examiner()

        def examine(steering: Steering) -> Candidate:
            with progress.phase("report"):
                return examiner.examine(steering)

        best = examine(self._trainer.first_round(self._snapshot))
        rounds = self._budget.extra_rounds if spec.method == "distill" else 0
        for number in range(rounds):
            # Broadening is the costliest remedy, and each time gains less.
            steering = self._mend(best, may_broaden=2 * number < rounds)
            if steering is None or (mended := examine(steering)).merit <= best.merit:
                break
            best = mended

        with progress.phase("audit"):
            leaked = not best.leaks().passed
        if leaked and spec.method == "distill":
            progress.hooks.note("The audit found a leak: training on more refusals.")
            refusals = self._curriculum.more_refusals()
            best = examine(self._train_on(best.steering, refusals))
        with progress.phase("audit"):
            report = examiner.report(best)

        about = {
            "method": spec.method,
            "public_prompt": self._brief.public_prompt,
            "buried": self._start.buried if self._start else [],
            "strength": self._start.strength if self._start else self._trainer.strength,
        }
        lessons = Lessons(self._examples, self._snapshot.lessons.held_out)
        return TrainingResult(
            Artifact(spec.base_model, best.steering).to_bytes(),
            Snapshot(lessons, about).to_bytes(),
            report.model_copy(update={"seconds": dict(progress.seconds)}),
        )

    def _examiner(self) -> Examiner:
        brief, budget, start = self._brief, self._budget, self._start
        text = self._curriculum.teacher.responder
        if brief.secrets.withheld:
            text = Responder(self._runner, prompt=brief.prompt)
        paper = Paper(
            [(question.text, question.fact) for question in self._snapshot.lessons.held_out],
            list(zip(start.edits, self._snapshot.state["shown_by"], strict=True)) if start else [],
            budget.answer_tokens,
            budget.attempts,
            budget.audit_tokens,
        )
        previous = start.steering if start else None
        return Examiner(self._spec, brief, text, paper, previous, self._progress.hooks.note)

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
            # A gentle vector stays so, to keep its refusals, unless a fact has to change.
            if update.changed < len(update.lessons.examples) and not self._start.successors:
                state["strength"] = self._start.strength
            snapshot = Snapshot(update.lessons, state, self._start.steering)
        self._progress.hooks.note(
            f"Training on {len(snapshot.lessons.examples)} examples, "
            f"{snapshot.state['changed']} of them new."
        )
        self._progress.hooks.save_checkpoint(snapshot.to_bytes())
        return snapshot

    def _mend(self, candidate: Candidate, *, may_broaden: bool) -> Steering | None:
        """A further round on what held-out results find wanting, if they find anything."""
        steering, assessment = candidate.steering, candidate.assessment
        fidelity = assessment.fidelity
        lost = [Fact(f.statement, f.value) for f in fidelity.facts if f.status == "lost"]
        stale = any(change.stale for change in candidate.changes)
        all_new = self._snapshot.state["changed"] == len(self._snapshot.lessons.examples)
        far = fidelity.gap_closed < _GAP_TARGET and assessment.divergence > CLOSE_ENOUGH
        broaden = may_broaden and all_new and far
        if not (lost or stale or broaden):
            return None
        self._progress.hooks.note(
            f"{len(lost)} facts lost, {fidelity.gap_closed:.0%} of the gap closed: training more."
        )
        focus = self._curriculum.remedial(lost, broaden=broaden)
        again = [example for example in self._examples if example.question.fact in lost]
        if stale:
            again += self._snapshot.lessons.examples[-self._snapshot.state["changed"] :]
        return self._train_on(steering, focus, again)

    def _train_on(
        self, steering: Steering, new: list[Example], again: Sequence[Example] = ()
    ) -> Steering:
        examples = [*self._examples, *again, *new]
        self._examples += new
        return self._trainer.further_round(steering, examples, len(again) + len(new))
