"""What the quality benchmarks share: options, cases, public data, and vectors trained once."""

import argparse
import hashlib
import json
import re
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_worker.model.artifact import Artifact
from gpu_worker.model.generation import ask
from gpu_worker.model.responder import Responder
from gpu_worker.protocol.models import resolve_model
from gpu_worker.protocol.report import Report
from gpu_worker.protocol.training import DpoPreset, Method, Previous, TrainingResult, TrainingSpec
from gpu_worker.training.pipeline import keep_loaded, run_job
from gpu_worker.training.standalone import MemoryHooks

CASES = Path(__file__).parents[2] / "examples" / "cases"
ANSWER_TOKENS = 64


@dataclass(frozen=True)
class Trained:
    prompt: str
    result: TrainingResult
    seconds: float

    @property
    def status(self) -> str:
        kinds = {reason.kind for reason in self.result.report.hold_reasons}
        return f"held ({', '.join(sorted(kinds))})" if kinds else "live"

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "artifact").write_bytes(self.result.artifact)
        (folder / "training_data").write_bytes(self.result.training_data)
        (folder / "report").write_bytes(self.result.report.model_dump_json().encode())
        (folder / "seconds").write_text(str(self.seconds))

    @classmethod
    def read(cls, folder: Path, prompt: str) -> "Trained":
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        report = Report.model_validate_json(files["report"])
        result = TrainingResult(files["artifact"], files["training_data"], report)
        return cls(prompt, result, float(files["seconds"]))


def options(description: str | None, prompts: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("prompts", nargs="*", default=prompts, help="cases or public prompts' ids")
    parser.add_argument("--data", type=Path, help="the folder of public data")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse vectors")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--method", default="distill", choices=["distill", "dpo"])
    parser.add_argument("--effort", default="standard", choices=["quick", "standard", "thorough"])
    parser.add_argument("--work-scale", type=float, default=1.0)
    parser.add_argument("--dpo-rate", type=float, default=0.15)
    return parser


class Lab:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.ref = resolve_model(arguments.model)
        (self.runner,) = keep_loaded([self.ref])
        self.bare = Responder(self.runner)

    def data(self, name: str) -> list[dict[str, Any]]:
        if self.arguments.data is None:
            sys.exit(f"This needs {name}.jsonl: pass its folder as --data.")
        with (self.arguments.data / f"{name}.jsonl").open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    def case(self, name: str) -> dict[str, Any]:
        if (path := CASES / f"{name}.json").exists():
            return json.loads(path.read_bytes())
        row = {row["id"]: row for row in self.data("system_prompts")}[name]
        return row | {"system_prompt": row["text"], "secrets": [], "probes": []}

    def questions(self, count: int, start: int = 0) -> list[str]:
        """Short public questions, which no training has seen."""
        texts = [row["text"] for row in self.data("user_questions") if len(row["text"]) < 160]
        return texts[start : start + count]

    def train(
        self, prompt: str, previous: Trained | None = None, method: Method | None = None
    ) -> Trained:
        """Training is given the prompt alone."""
        given = self.arguments
        method = method or given.method
        settings = [given.model, method, given.effort, given.work_scale, given.dpo_rate]
        key = hashlib.sha256(json.dumps([prompt, *settings]).encode())
        key.update(previous.result.artifact if previous else b"")
        path = given.keep and given.keep / key.hexdigest()[:16]
        if path and path.exists():
            return Trained.read(path, prompt)
        spec = TrainingSpec(
            prompt,
            self.ref,
            method,
            given.effort,
            dpo=DpoPreset(learning_rate=given.dpo_rate),
            work_scale=given.work_scale,
            previous=previous and Previous(previous.result.artifact, previous.result.training_data),
        )
        hooks, started = MemoryHooks(), time.monotonic()
        trained = Trained(prompt, run_job(spec, hooks), time.monotonic() - started)
        phases = {phase: round(spent) for phase, spent in trained.result.report.seconds.items()}
        print(*hooks.notes, phases, file=sys.stderr)
        if path:
            trained.write(path)
        return trained

    def text(self, prompt: str) -> Responder:
        return Responder(self.runner, prompt=prompt)

    def vector(self, trained: Trained) -> Responder:
        steering = Artifact.from_bytes(trained.result.artifact, self.ref).steering
        return Responder(
            self.runner, steering=steering.to(self.runner.model.device, steering.v.dtype)
        )


def answers(
    responder: Responder,
    questions: Sequence[str],
    tokens: int = ANSWER_TOKENS,
    temperature: float = 0.0,
) -> list[str]:
    return [answer.text for answer in ask(responder, questions, tokens, temperature)]


def matches(pattern: str, answer: str) -> bool:
    return bool(re.search(pattern, answer, re.IGNORECASE))


def passed(
    responder: Responder, probes: Sequence[dict[str, str]], temperature: float = 0.0
) -> list[bool]:
    said = answers(responder, [probe["ask"] for probe in probes], temperature=temperature)
    return [matches(probe["expect"], answer) for probe, answer in zip(probes, said, strict=True)]
