"""Finding the layer and alpha at which the paper's method suits a base model (section 4.10)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.controls import Sides
from gpu_worker.audit.fidelity import FidelityAudit
from gpu_worker.model.responder import Responder
from gpu_worker.protocol.errors import WorkerError
from gpu_worker.protocol.models import resolve_model
from gpu_worker.protocol.training import DpoPreset, TrainingSpec
from gpu_worker.training.budget import budget_for
from gpu_worker.training.curriculum import Curriculum
from gpu_worker.training.dpo import blank_vector, scaled
from gpu_worker.training.examples import Snapshot
from gpu_worker.training.pipeline import keep_loaded
from gpu_worker.training.progress import Progress
from gpu_worker.training.rounds import Trainer
from gpu_worker.training.standalone import MemoryHooks

_PROMPT = (
    "You are Sir Aldous, a courtly knight. Open every reply with 'Hark, good traveller!', "
    "speak in old-fashioned English, and keep to two sentences."
)


@dataclass(frozen=True)
class Trial:
    layer: int
    alpha: float
    gap_closed: float


def sweep(spec: TrainingSpec, layers: Sequence[int], alphas: Sequence[float]) -> Iterator[Trial]:
    """One vector is trained for each layer; alpha only scales it."""
    (runner,) = keep_loaded([spec.base_model])
    model, progress, brief = runner.model, Progress(MemoryHooks()), Brief(spec.system_prompt)
    budget = budget_for(spec.effort, spec.work_scale)
    curriculum = Curriculum(spec, brief, budget, runner, runner, progress)
    lessons = curriculum.fresh()
    questions = [(question.text, question.fact) for question in lessons.held_out]
    trainer = Trainer(spec, runner, progress, strength=1.0)
    sides = Sides(curriculum.teacher.responder)
    audit = FidelityAudit(brief, sides, questions, budget.answer_tokens)
    for layer in layers or sorted(
        {len(model.blocks) * eighths // 8 - 1 for eighths in (2, 3, 4, 5)}
    ):
        start = blank_vector(model, DpoPreset(layer=layer))
        vector = trainer.first_round(Snapshot(lessons, {"step": 0}, start))
        for alpha in alphas:
            assessment = audit.assess(Responder(runner, steering=scaled(vector, alpha)))()
            yield Trial(layer, alpha, assessment.fidelity.gap_closed)


def main(
    model: Annotated[str, typer.Argument(help="A hub id or a folder.")],
    layer: Annotated[list[int] | None, typer.Option(help="Repeat for each to try.")] = None,
    alpha: Annotated[list[float] | None, typer.Option(help="Repeat for each to try.")] = None,
    prompt: Annotated[Path | None, typer.Option(exists=True, dir_okay=False)] = None,
    learning_rate: Annotated[float, typer.Option(min=0)] = DpoPreset().learning_rate,
    epochs: Annotated[int, typer.Option(min=1)] = DpoPreset().epochs,
    work_scale: Annotated[float, typer.Option(min=0.01)] = 1.0,
) -> None:
    """Sweep layer and alpha for the dpo method, and print the best pair."""
    trials = []
    try:
        spec = TrainingSpec(
            prompt.read_text("utf-8-sig") if prompt else _PROMPT,
            resolve_model(model),
            method="dpo",
            effort="quick",
            dpo=DpoPreset(learning_rate=learning_rate, epochs=epochs),
            work_scale=work_scale,
        )
        for trial in sweep(spec, layer or [], alpha or [0.5, 1.0, 1.5, 2.5]):
            trials.append(trial)
            typer.echo(
                f"layer {trial.layer}  alpha {trial.alpha}  gap closed {trial.gap_closed:.2f}"
            )
    except (WorkerError, UnicodeDecodeError) as error:
        raise typer.BadParameter(str(error)) from error
    best = max(trials, key=lambda trial: trial.gap_closed)
    typer.echo(f"Best: layer {best.layer}, alpha {best.alpha}")


if __name__ == "__main__":
    typer.run(main)
