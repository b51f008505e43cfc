"""Times the SDK's import, its calls and the CLI's commands, against the embedded service."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import typer

from benchmarks.tables import heading, row
from sysvec import SysVec
from tests.support.service import PROMPT, Embedded, plain_environment

CLI = Path(sys.executable).with_name("sysvec")
PROGRAMS = {
    "Python alone": "pass",
    "`import sysvec`": "import sysvec",
    "import, and make a client": "import sysvec; sysvec.SysVec()",
    "the same with `openai`": "import openai; openai.OpenAI(api_key='key').chat",
}
COMMANDS = [
    "--help",
    "list",
    "versions bakery",
    "report bakery",
    "logs bakery",
    "push bakery prompt.txt",
    "promote bakery 1",
    "download bakery",
    "chat bakery Hello --max-tokens 1",
    "usage",
]


def sdk_calls(client: SysVec) -> dict[str, Callable[[], object]]:
    job = client.vectors.get("bakery").job
    return {
        "vectors.get": lambda: client.vectors.get("bakery"),
        "vectors.list, up to 100": lambda: list(islice(client.vectors.list(), 100)),
        "vectors.push, unchanged": lambda: client.vectors.push("bakery", PROMPT),
        "versions.get": lambda: client.versions.get("bakery", 1),
        "versions.artifact": lambda: client.versions.artifact("bakery", 1),
        "versions.label": lambda: client.versions.label("bakery", 1, "stable", override=True),
        "job.reload": job.reload,
        "job.events": lambda: list(job.events()),
        "usage.daily": lambda: list(client.usage.daily()),
        "chat.create, one token": lambda: client.chat.create("bakery", "Hello", max_tokens=1),
    }


def print_times(title: str, actions: dict[str, Callable[[], object]], repeats: int) -> None:
    heading(title, "Median, ms", "Slowest, ms")
    for name, action in actions.items():
        action()  # fills caches, Python's compiled files among them
        times = []
        for _ in range(repeats):
            started = time.perf_counter()
            action()
            times.append(1000 * (time.perf_counter() - started))
        row(name, f"{statistics.median(times):.0f}", f"{max(times):.0f}")


def main(vectors: int = 100, calls: int = 30, runs: int = 5) -> None:
    from tests.support.tiny_model import build_tiny_model

    with (
        tempfile.TemporaryDirectory() as folder,
        Embedded(folder, build_tiny_model(Path(folder) / "model").id) as service,
    ):
        (owner,) = service.tenants("benchmark")
        owner.release("bakery", owner.submit("bakery"))
        client = SysVec(owner.key, service.url)
        for number in range(vectors - 1):
            client.vectors.create(f"other-{number}", PROMPT, effort="quick").job.cancel()
        (Path(folder) / "prompt.txt").write_text(PROMPT)

        environment = plain_environment() | {
            "SYSVEC_API_KEY": owner.key,
            "SYSVEC_BASE_URL": service.url,
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what users install

        def process(*command: str | os.PathLike[str]) -> Callable[[], object]:
            return partial(
                subprocess.run,
                command,
                env=environment,
                cwd=folder,
                capture_output=True,
                check=True,
            )

        programs = {name: process(sys.executable, "-c", code) for name, code in PROGRAMS.items()}
        print_times("Process", programs, runs)
        print_times("SDK call", sdk_calls(client), calls)
        commands = {f"`sysvec {line}`": process(CLI, *line.split()) for line in COMMANDS}
        print_times("Command", commands, runs)


if __name__ == "__main__":
    typer.run(main)
