"""One attempt at a job: teach, fit, test on held-out questions, mend, audit."""

from random import Random

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.examination import Candidate, Examiner, Paper
from gpu_worker.audit.gate import CLOSE_ENOUGH, is_short_on_facts
from gpu_worker.audit.statements import Fact
from gpu_worker.model.artifact import Artifact
from gpu_worker.model.responder import Responder, Runner
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.training import TrainingResult, TrainingSpec
from gpu_worker.training.budget import Budget
from gpu_worker.training.curriculum import Curriculum
from gpu_worker.training.distill import blank_steering, needed_strength
from gpu_worker.training.dpo import blank_vector
from gpu_worker.training.examples import Lessons, Snapshot
from gpu_worker.training.guard import body_of, with_guard_of, with_new_guard
from gpu_worker.training.progress import Progress
from gpu_worker.training.refit import CannotRefit, Start, open_previous, update_lessons
from gpu_worker.training.rounds import Trainer

_GAP_TARGET = 0.72
_GENTLE = 0.5  # below this strength, a further round moves too little to be worth broadening
_GUARD_ATTEMPTS = 0.3  # share of the budget's questions
_CAUTION, _CAUTION_AFTER_A_LEAK = 0.1, 2.0


class Job:
    def __init__(
        self, spec: TrainingSpec, budget: Budget, runner: Runner, writer: Runner, progress: Progress
    ) -> None:
        self._spec, self._runner, self._progress = spec, runner, progress
        self._brief = Brief(spec.system_prompt, spec.secrets)
        self._budget = budget
        self._curriculum = Curriculum(spec, self._brief, self._budget, runner, writer, progress)
        self._start = self._open_previous()
        self._snapshot = self._resume() or self._prepare()
        self._strength: float = self._snapshot.state.get("strength", 1.0)
        self._trainer = Trainer(spec, runner, progress, self._strength)
        self._examples = list(self._snapshot.lessons.examples)

    def run(self) -> TrainingResult:
        spec, progress, examiner = self._spec, self._progress, self._examiner()

        def examine(steering: Steering) -> Candidate:
            with progress.phase("report"):
                return examiner.examine(steering)

        best = examine(self._first_round())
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
            progress.hooks.note("The audit found a leak: fitting a stricter guard.")
            body = body_of(self._runner.model, best.steering)
            best = examine(self._with_new_guard(body, 2 * _GUARD_ATTEMPTS, _CAUTION_AFTER_A_LEAK))
        with progress.phase("audit"):
            report = examiner.report(best)

        about = {
            "method": spec.method,
            "public_prompt": self._brief.public_prompt,
            "buried": self._start.buried if self._start else [],
            "strength": self._start.strength if self._start else self._strength,
        }
        lessons = Lessons(self._examples, self._snapshot.lessons.held_out)
        return TrainingResult(
            Artifact(spec.base_model, best.steering).to_bytes(),
            Snapshot(lessons, about).to_bytes(),
            report.model_copy(update={"seconds": dict(progress.seconds)}),
        )

    def _first_round(self) -> Steering:
        body = self._trainer.first_round(self._snapshot)
        if self._spec.method == "dpo":
            return body
        new = self._examples[len(self._examples) - self._snapshot.state["changed"] :]
        had_guard = self._start and self._start.steering.layers != body.layers
        if self._start and had_guard and all(e.question.kind != "refusal" for e in new):
            return self._with_guard_of(body, self._start.steering)
        return self._with_new_guard(body, _GUARD_ATTEMPTS, _CAUTION)

    def _with_new_guard(self, body: Steering, share: float, caution: float) -> Steering:
        attempts, random = self._budget.share(share), Random(self._spec.seed)
        with self._progress.phase("fit"):
            return with_new_guard(self._runner, body, self._examples, attempts, caution, random)

    def _with_guard_of(self, body: Steering, earlier: Steering) -> Steering:
        random = Random(self._spec.seed)
        with self._progress.phase("fit"):
            return with_guard_of(self._runner, body, earlier, self._examples, random)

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
        snapshot = self._afresh() if self._start is None else self._updated(self._start)
        self._progress.hooks.note(
            f"Training on {len(snapshot.lessons.examples)} examples, "
            f"{snapshot.state['changed']} of them new."
        )
        self._progress.hooks.save_checkpoint(snapshot.to_bytes())
        return snapshot

    def _afresh(self) -> Snapshot:
        model, lessons = self._runner.model, self._curriculum.fresh()
        if self._spec.method == "dpo":
            state = {"step": 0, "changed": len(lessons.examples)}
            return Snapshot(lessons, state, blank_vector(model, self._spec.dpo))
        steering = blank_steering(model)
        strength = self._needed_strength(steering, lessons)
        examples = lessons.examples + self._curriculum.broader(strength)
        return Snapshot(
            Lessons(examples, lessons.held_out),
            {"step": 0, "changed": len(examples), "strength": strength},
            steering,
        )

    def _updated(self, start: Start) -> Snapshot:
        update = update_lessons(self._curriculum, start)
        distill = self._spec.method == "distill"
        steering = body_of(self._runner.model, start.steering) if distill else start.steering
        if distill and update.changed == len(update.lessons.examples):
            strength = self._needed_strength(steering, update.lessons)
        else:
            # A gentle vector stays so, unless a fact has to change.
            strength = 1.0 if start.successors else start.strength
        state = {"changed": update.changed, "shown_by": update.shown_by, "strength": strength}
        return Snapshot(update.lessons, state | {"step": 0}, steering)

    def _needed_strength(self, steering: Steering, lessons: Lessons) -> float:
        with self._progress.phase("teacher"):
            return needed_strength(self._runner, steering, lessons.examples)

    def _mend(self, candidate: Candidate, *, may_broaden: bool) -> Steering | None:
        """A further round on what held-out results find wanting, if they find anything."""
        assessment = candidate.assessment
        fidelity = assessment.fidelity
        lost = [Fact(f.statement, f.value) for f in fidelity.facts if f.status == "lost"]
        if not lost and is_short_on_facts(assessment):  # or it would be held with nothing tried
            lost = list(dict.fromkeys(assessment.missed))
        stale = any(change.stale for change in candidate.changes)
        all_new = self._snapshot.state["changed"] == len(self._snapshot.lessons.examples)
        far = fidelity.gap_closed < _GAP_TARGET and assessment.divergence > CLOSE_ENOUGH
        broaden = may_broaden and all_new and far and self._strength >= _GENTLE
        if not (lost or stale or broaden):
            return None
        self._progress.hooks.note(
            f"{len(lost)} facts lost, {fidelity.gap_closed:.0%} of the gap closed: training more."
        )
        focus = self._curriculum.remedial(lost, broaden=broaden)
        again = [example for example in self._examples if example.question.fact in lost]
        if stale:
            again += self._snapshot.lessons.examples[-self._snapshot.state["changed"] :]
        examples = [*self._examples, *again, *focus]
        self._examples += focus
        body = body_of(self._runner.model, candidate.steering)
        body = self._trainer.further_round(body, examples, len(again) + len(focus))
        return self._with_guard_of(body, candidate.steering)
