"""A training job from prompt to artifact and report."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from gpu_worker.model.responder import Runner
from gpu_worker.model.threads import on_passing_thread
from gpu_worker.protocol.errors import WorkerError
from gpu_worker.protocol.models import ModelRef
from gpu_worker.protocol.training import JobHooks, TrainingResult, TrainingSpec
from gpu_worker.training.budget import budget_for
from gpu_worker.training.job import Job
from gpu_worker.training.progress import Progress

_SMALLEST_BATCH_TOKENS = 64

_loaded: dict[ModelRef, Runner] = {}


def run_job(spec: TrainingSpec, hooks: JobHooks) -> TrainingResult:
    progress = Progress(hooks)
    with progress.phase("loading"):
        runners = keep_loaded([spec.base_model, spec.question_writer or spec.base_model])
    runners = [replace(runner, on_pass=progress.on_pass) for runner in runners]
    budget = budget_for(spec.effort, spec.work_scale)
    while runners[0].batch_tokens >= _SMALLEST_BATCH_TOKENS:
        try:
            return Job(spec, budget, runners[0], runners[1], progress).run()
        except torch.OutOfMemoryError:
            hooks.note("Out of memory: going on from the last checkpoint with smaller batches.")
        _free_memory()
        runners = [replace(runner, batch_tokens=runner.batch_tokens // 2) for runner in runners]
    raise WorkerError("The worker has too little memory for this model and prompt.")


def keep_loaded(refs: Sequence[ModelRef]) -> list[Runner]:
    """Models stay loaded from one job to the next, until a job needs others."""
    for ref in set(_loaded) - set(refs):
        del _loaded[ref]
        _free_memory()
    for ref in refs:
        if ref not in _loaded:
            _loaded[ref] = on_passing_thread(partial(Runner.load, ref))
    return [_loaded[ref] for ref in refs]


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
