"""What a version is taught, and what is held back to test it."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.statements import Fact
from gpu_worker.model.generation import ask
from gpu_worker.model.responder import Responder, Runner
from gpu_worker.model.similarity import similarities
from gpu_worker.protocol.errors import WorkerError
from gpu_worker.protocol.training import TrainingSpec
from gpu_worker.training import bank
from gpu_worker.training.budget import Budget
from gpu_worker.training.examples import Example, Lessons, Question
from gpu_worker.training.notices import overrides
from gpu_worker.training.progress import Progress
from gpu_worker.training.questions import Questions
from gpu_worker.training.teacher import Teacher
from gpu_worker.training.writer import Writer

_HELD_OUT = {"general": 0.035, "topical": 0.015}  # shares of the budget's questions
_OVERRIDES = 0.03
_FEW_EXAMPLES = 8  # a fact with fewer spares one question for testing, not two
_MORE_TOPICAL, _MORE_GENERAL = 0.12, 0.16
_HALVING_PROMPT = 400  # tokens; a long prompt has spent the job's time on its teacher


class Curriculum:
    def __init__(
        self,
        spec: TrainingSpec,
        brief: Brief,
        budget: Budget,
        runner: Runner,
        writer: Runner,
        progress: Progress,
    ) -> None:
        self.spec, self.brief, self.budget, self.progress = spec, brief, budget, progress
        self.random = Random(spec.seed)
        self.teacher = Teacher(runner, brief, budget)
        self.questions = Questions(
            brief,
            budget,
            Writer(writer, self.random, budget.question_tokens),
            self.random,
            taken=[check.question for check in spec.checks],
        )

    def remember(self, lessons: Lessons) -> None:
        """Go on from lessons made earlier."""
        asked = [example.question for example in lessons.examples] + lessons.held_out
        self.questions.reserve(question.text for question in asked)
        self.teacher.tells_facts = any(question.kind == "fact" for question in asked)

    def fresh(self) -> Lessons:
        distill = self.spec.method == "distill"
        with self.progress.phase("questions"):
            owners = self.questions.owners(self.spec.questions)
            questions = self.questions.everything()
            to_refuse = self.questions.to_refuse() if distill else []
        held_out = [
            question
            for kind, share in _HELD_OUT.items()
            for question in [q for q in questions if q.kind == kind and q.text not in bank.ABOUT][
                : self.budget.share(share)
            ]
        ]
        questions = owners + [question for question in questions if question not in held_out]
        with self.progress.phase("teacher"):
            taught = self.teacher.teach(questions) if distill else self._preferences(questions)
            examples, on_facts = self.hold_out_facts(taught)
            if distill:
                examples += self.teacher.teach(self.questions.conversations(examples))
                count = self.budget.share(_OVERRIDES)
                examples += overrides(self.teacher.responder, self.random, examples, count)
                examples += self.teacher.refuse(to_refuse)
        if not examples:
            raise WorkerError("Every answer under this prompt quoted it, so none could be taught.")
        return Lessons(examples, held_out + on_facts)

    def broader(self, strength: float) -> list[Example]:
        """Further examples for a slight effect, which takes more of them to tell from noise."""
        length = len(self.teacher.responder.opening())
        count = round(self.budget.breadth * (1 - strength) / (1 + length / _HALVING_PROMPT))
        if not count:
            return []
        with self.progress.phase("questions"):
            general = self.questions.general(count)
            openings = self.questions.openings(count // 2, general)
        with self.progress.phase("teacher"):
            return self.teacher.teach(general + openings)

    def remedial(self, lost: Sequence[Fact], *, broaden: bool) -> list[Example]:
        """New examples for facts that were lost and, to `broaden`, for everything else."""
        share = self.budget.share
        with self.progress.phase("questions"):
            questions = self.questions.on_facts(
                self.questions.affordable(lost), self.questions.per_fact
            )
            if broaden:
                questions += self.questions.topical(share(_MORE_TOPICAL))
                questions += self.questions.general(share(_MORE_GENERAL))
        with self.progress.phase("teacher"):
            return self.teacher.teach(questions)

    def hold_out_facts(self, examples: list[Example]) -> tuple[list[Example], list[Question]]:
        """Test each fact on questions that plainly ask for it, leaving the plainest to teach."""
        held_out: list[Question] = []
        for fact in self.brief.facts:
            own = [
                e.question
                for e in examples
                if e.question.fact == fact and e.question.kind == "fact"
            ]
            closeness = similarities([question.text for question in own], [fact.statement])[:, 0]
            ranked = [own[index] for index in closeness.argsort(descending=True)]
            held_out += ranked[1:5:3] if len(ranked) >= _FEW_EXAMPLES else ranked[1:2]
        return [example for example in examples if example.question not in held_out], held_out

    def _preferences(self, questions: Sequence[Question]) -> list[Example]:
        """The paper's pairs: the answer with the prompt is preferred to the answer without."""
        examples = self.teacher.answer(
            [replace(q, long_answer=False) for q in questions if q.kind != "opening"]
        )
        bare = Responder(self.teacher.responder.runner)
        rejected = ask(bare, [e.question.text for e in examples], self.budget.answer_tokens)
        return [replace(e, rejected=r.tokens) for e, r in zip(examples, rejected, strict=True)]
