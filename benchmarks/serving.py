"""Vectors beside text prompts on one engine: throughput, time to first token and memory.

    .venv/bin/python -m benchmarks.serving
    .venv-vllm/bin/python -m benchmarks.serving --engine vllm
    python -m benchmarks.serving --shape llama-3-8b     # on a GPU

The baselines for vLLM run on a second, stock vLLM with the same settings and no plugin.
"""

import asyncio
import itertools
import operator
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Annotated

import psutil
import torch
import typer
from transformers import AutoConfig
from typer import Option

from benchmarks.random_models import SHAPES, save_random_llama
from benchmarks.serving_load import (
    Generate,
    Load,
    stock_vllm,
    unsteered,
    with_slots,
    with_text,
    with_vectors,
)
from benchmarks.tables import heading, row
from gpu_worker.model.artifact import Artifact
from gpu_worker.model.loading import best_dtype, load_model
from gpu_worker.model.steering import MAX_RANK, Steering
from gpu_worker.protocol.models import resolve_model
from gpu_worker.serving.engine import Engine, start_engine
from gpu_worker.serving.options import EngineName, WorkerOptions
from gpu_worker.serving.service import ChatService
from gpu_worker.serving.slots import SlotTable
from gpu_worker.store import ArtifactStore, Cipher, generate_key, open_store

MIB = 2**20


class Bench:
    def __init__(self, engine: Engine, options: WorkerOptions, folder: Path) -> None:
        # Random vectors would end answers at random, and every row must write equally much.
        engine.stop_tokens = frozenset()
        self.engine, self.options = engine, options
        self.store = ArtifactStore(open_store(str(folder)), Cipher([generate_key()]))
        self.service = ChatService(engine, self.store, options)
        self.config = AutoConfig.from_pretrained(options.model.id, revision=options.model.revision)
        self.layers = range(1, self.config.num_hidden_layers)

    def save_vectors(self, count: int, layers: range) -> list[str]:
        def save(_: int) -> str:
            steering = Steering.zeros(layers, self.config.hidden_size, MAX_RANK)
            for weight in (steering.v, steering.a, steering.b):
                weight.normal_(std=0.02)
            return self.store.put(Artifact(self.options.model, steering).to_bytes())

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(save, range(count)))

    async def compare(
        self, baseline: Generate, load: Load, prompt_tokens: list[int], rounds: int
    ) -> None:
        digests = self.save_vectors(load.apps, self.layers)
        asks = {
            "Vectors, whole worker": with_vectors(self.service, self.options.model, digests),
            "Vectors": with_slots(self.service, self.save_vectors(load.apps, self.layers)),
        }
        memory = dict.fromkeys(asks, load.apps * self._slot_bytes())
        for tokens in [0, *prompt_tokens]:
            name = f"Text prompts of {tokens:,} tokens" if tokens else "No prompt"
            asks[name] = with_text(self.engine.chat, baseline, load.apps, tokens)
            memory[name] = load.apps * tokens * self._kv_bytes()
        # The first call of each kernel is slow, and must not count as a cold start.
        spare = with_vectors(self.service, self.options.model, self.save_vectors(1, self.layers))
        for ask in (spare, asks["No prompt"]):
            await Load(load.requests, 1, 2).tokens_per_second(ask)
        cold = {name: await load.first_token_seconds(ask) for name, ask in asks.items()}
        warm = {name: await load.first_token_seconds(ask) for name, ask in asks.items()}
        speeds: dict[str, list[float]] = {name: [] for name in asks}
        for _, name in itertools.product(range(rounds), asks):
            speeds[name].append(await load.tokens_per_second(asks[name]))
        print(f"\n{load}; medians of {rounds} rounds.")
        heading(
            *("Served with", "Output tokens/s", "Range", "Vectors' ratio"),
            *("First token, warm (ms)", "Cold (ms)", "Bank or prompt KV (MiB)"),
        )
        for name, own in speeds.items():
            row(
                *(name, round(median(own)), f"{min(own):.0f} to {max(own):.0f}"),
                _ratio(speeds["Vectors"], own),
                *(round(1000 * median(seconds[name])) for seconds in (warm, cold)),
                round(memory[name] / MIB),
            )

    async def many_in_flight(self, count: int, new_tokens: int, rounds: int) -> None:
        ask = with_vectors(self.service, self.options.model, self.save_vectors(count, self.layers))
        await Load(count, count, 2).tokens_per_second(ask)  # the bank, and this size's kernels
        speeds: dict[int, list[float]] = {1: [], count: []}
        for _, apps in itertools.product(range(rounds), speeds):
            speeds[apps].append(await Load(count, apps, new_tokens).tokens_per_second(ask))
        print(
            f"\n{count} requests at once, {new_tokens} new tokens each; medians of {rounds} rounds."
        )
        heading("Different vectors", "Output tokens/s", "Against one")
        for apps, own in speeds.items():
            row(apps, round(median(own)), _ratio(own, speeds[1]))

    async def many_stored(self, count: int, processes: list[psutil.Process]) -> None:
        # Two layers each, to spare the disk. A slot is as large whatever it holds.
        digests = self.save_vectors(count, self.layers[:2])
        slots = SlotTable(self.engine, self.store, self.options)

        async def use(digest: str) -> None:
            async with slots.hold(digest):
                pass

        print(f"\n{count:,} stored vectors through a bank of {self.options.bank_slots} slots.")
        heading("Vectors loaded so far", "Resident memory of the worker's processes (MiB)")
        for start, end in itertools.pairwise([0, count // 10, count // 2, count]):
            await asyncio.gather(*map(use, digests[start:end]))
            row(f"{end:,}", sum(process.memory_info().rss for process in processes) // MIB)

    def _slot_bytes(self) -> int:
        rows = self.config.num_hidden_layers * (1 + 2 * MAX_RANK)
        return rows * self.config.hidden_size * best_dtype().itemsize

    def _kv_bytes(self) -> int:
        config = self.config
        dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        heads = 2 * config.num_hidden_layers * config.num_key_value_heads
        return heads * dim * best_dtype().itemsize


def _ratio(speeds: list[float], others: list[float]) -> float:
    """Round by round, so that a machine whose speed drifts treats both alike."""
    return median(map(operator.truediv, speeds, others))


@contextmanager
def engines(options: WorkerOptions) -> Iterator[tuple[Engine, Generate, list[psutil.Process]]]:
    """Our engine, its baseline, and the processes of the former."""
    this = psutil.Process()
    with ExitStack() as stack:
        if options.engine == EngineName.transformers:
            stack.callback((engine := start_engine(options)).close)
            yield engine, unsteered(engine), [this]
            return
        from gpu_worker.serving.vllm_engine.engine import VllmEngine, start_vllm

        # The two share one GPU.
        stack.callback((engine := VllmEngine(options, gpu_memory_utilization=0.4)).close)
        processes = [this, *this.children(recursive=True)]
        stack.callback((stock := start_vllm(options, gpu_memory_utilization=0.4)).shutdown)
        yield engine, stock_vllm(stock), processes


def main(
    engine: EngineName = EngineName.transformers,
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    shape: Annotated[str, Option(help=f"Random weights: {' or '.join(SHAPES)}.")] = "",
    requests: int = 64,
    apps: int = 16,
    new_tokens: int = 48,
    prompt_tokens: Annotated[str, Option(help="Lengths of the text prompts.")] = "1200,2500",
    rounds: int = 3,
    in_flight: Annotated[int, Option(help="0 leaves this part out.")] = 256,
    stored: Annotated[int, Option(help="0 leaves this part out.")] = 10_000,
    cache_gib: float = 12 if torch.cuda.is_available() else 3,
) -> None:
    load = Load(requests, apps, new_tokens)
    lengths = [int(length) for length in prompt_tokens.split(",") if length]

    async def run(options: WorkerOptions, folder: Path) -> None:
        with engines(options) as (ours, baseline, processes):
            bench = Bench(ours, options, folder)
            await bench.compare(baseline, load, lengths, rounds)
            if in_flight:
                await bench.many_in_flight(in_flight, new_tokens, rounds)
            if stored:
                await bench.many_stored(stored, processes)

    with tempfile.TemporaryDirectory() as folder:
        source = save_random_llama(Path(folder, "model"), shape) if shape else model
        batch = max(requests, in_flight)
        options = WorkerOptions(resolve_model(source), engine, cache_gib=cache_gib)
        options = replace(options, max_batch=batch, bank_slots=max(batch, options.bank_slots))
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
        threads = torch.get_num_threads()
        print(f"{engine}, {shape or model}, {best_dtype()}, {device}, {threads} threads")
        asyncio.run(run(options, Path(folder, "store")))
        if engine == EngineName.transformers:
            plain = load_model(options.model)
            speed = load.library_tokens_per_second(plain.network, plain.chat)
            print(f"\ntransformers' own continuous batching, no prompt: {speed:.0f} tokens/s")


if __name__ == "__main__":
    typer.run(main)
