"""A whole default job and a refit, by phase, beside the paper's recipe.

    python -m benchmarks.training                  # a random-weight Llama-3-8B; needs no network
    python -m benchmarks.training --model tiny     # the same on a CPU
    python -m benchmarks.training --model meta-llama/Meta-Llama-3-8B-Instruct

A random-weight model never ends an answer early and gains nothing from further rounds, so it
runs the first round's work at full length and no more. Its figures are for timing only.
"""

import argparse
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from benchmarks.paper_recipe import paper_seconds, request_seconds
from benchmarks.random_models import SHAPES, save_random_llama, use_random_similarity_model
from benchmarks.tables import heading, row
from gpu_worker.model.artifact import Artifact
from gpu_worker.model.attention import PACKED_ATTENTION
from gpu_worker.model.generation import ask
from gpu_worker.model.responder import Responder, Runner
from gpu_worker.protocol.models import ModelRef, resolve_model
from gpu_worker.protocol.training import Previous, TrainingResult, TrainingSpec
from gpu_worker.training import bank
from gpu_worker.training.budget import Budget, budget_for
from gpu_worker.training.distill import blank_steering, distill_recipe
from gpu_worker.training.examples import Example, Question
from gpu_worker.training.fit import fit
from gpu_worker.training.job import Job
from gpu_worker.training.progress import Progress
from gpu_worker.training.standalone import MemoryHooks

# About 1,000 tokens, as the paper's longest.
PROMPT = "\n".join(
    f'Be brief and kind when a user says: "{text[:40]}"' for text in bank.GENERAL[:56]
)
PHASES = "questions", "teacher", "fit", "report", "audit"


def timed_job(
    name: str, spec: TrainingSpec, budget: Budget, runner: Runner, peak_flops: float
) -> tuple[TrainingResult, float]:
    network, progress, flops = runner.model.network, Progress(MemoryHooks()), 0

    def count(_module: object, inputs: tuple[Tensor]) -> None:
        # Frozen weights need no gradient of their own, so backward costs what forward does.
        nonlocal flops
        flops += inputs[0].numel() * weights * (4 if torch.is_grad_enabled() else 2)

    weights = sum(weight.numel() for block in runner.model.blocks for weight in block.parameters())
    started = time.perf_counter()
    with network.get_input_embeddings().register_forward_pre_hook(count):
        result = Job(spec, budget, runner, runner, progress).run()
    spent = time.perf_counter() - started
    on_gpu = torch.cuda.is_available()
    memory = f"{torch.cuda.max_memory_allocated() / 1e9:.1f}" if on_gpu else "no GPU"
    share = f"{flops / spent / peak_flops:.0%}" if on_gpu else "no GPU"
    row(name, *(progress.seconds[phase] for phase in PHASES), spent, memory, share)
    return result, spent


def agreement(ref: ModelRef) -> None:
    """The same steps on the CPU and on the GPU, in fp32."""
    on_gpu = Runner.load(ref, torch.float32)
    network = AutoModelForCausalLM.from_pretrained(
        ref.id, dtype=torch.float32, attn_implementation=PACKED_ATTENTION
    )
    on_cpu = replace(on_gpu, model=replace(on_gpu.model, network=network.requires_grad_(False)))
    said = ask(Responder(on_cpu, prompt=PROMPT), bank.GENERAL[:8], 16)
    batch = [Example(Question(q, "general"), a) for q, a in zip(bank.GENERAL, said, strict=False)]
    losses, scores = [], []
    for runner in on_cpu, on_gpu:
        recipe = distill_recipe(runner, blank_steering(runner.model), [batch] * 4)
        losses.append(torch.tensor(list(fit(runner, recipe))))
        responder = Responder(runner, steering=recipe.steering())
        scores.append(responder.log_probabilities(recipe.batch(0)[0].rows).cpu())
    heading(f"Largest difference, CPU and {on_gpu.model.device}", "Loss", "Log-probability")
    row("Tiny model, 4 steps", *(f"{(a - b).abs().max():.1e}" for a, b in (losses, scores)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="llama-3-8b", help=f"a hub id, or one of {list(SHAPES)}")
    parser.add_argument("--peak-tflops", type=float, default=989, help="an H100's, dense bf16")
    parser.add_argument("--work-scale", type=float, default=1.0)
    arguments = parser.parse_args()
    budget = budget_for("standard", arguments.work_scale)
    with tempfile.TemporaryDirectory() as name:
        folder, model_id = Path(name), arguments.model
        agreement(resolve_model(save_random_llama(folder / "small", "tiny")))
        if model_id in SHAPES:
            print(f"\nRandom weights of the shape {model_id}: for timing only.")
            model_id = save_random_llama(folder / "model", model_id)
            use_random_similarity_model(folder / "similarity")
            budget = replace(budget, extra_rounds=0)
        runner = Runner.load(resolve_model(model_id))
        model, peak = runner.model, arguments.peak_tflops * 1e12

        heading("Seconds", *PHASES, "Whole", "Peak GB", "Share of peak FLOP/s")
        spec = TrainingSpec(f"{PROMPT}\nReturns take 30 days.", model.ref)
        result, spent = timed_job("Fresh", spec, budget, runner, peak)
        previous = Previous(result.artifact, result.training_data)
        edited = replace(spec, system_prompt=f"{PROMPT}\nReturns take 60 days.", previous=previous)
        timed_job("Refit", edited, budget, runner, peak)

    model.network.set_attn_implementation("sdpa")
    row(
        "Paper's recipe, projected",
        *[""] * len(PHASES),
        paper_seconds(model, PROMPT, budget),
        "",
        "",
    )
    steering = Artifact.from_bytes(result.artifact, model.ref).steering
    steering = steering.to(model.device, model.network.dtype)
    heading("New tokens", "Text prompt, ms", "Vector, ms", "Requests to break even")
    for tokens in 1, budget.answer_tokens:
        text = request_seconds(model, PROMPT, None, tokens)
        vector = request_seconds(model, None, steering, tokens)
        even = math.ceil(spent / (text - vector)) if text > vector else "never"
        row(tokens, 1000 * text, 1000 * vector, even)


if __name__ == "__main__":
    main()
