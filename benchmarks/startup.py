"""How long each process takes to start, and what the embedded service costs while idle."""

import os
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import psutil
import typer

from benchmarks.tables import heading, row
from sysvec_platform.cli import DEFAULT_MODEL
from tests.support.servers import HOST, free_port
from tests.support.service import Embedded

IDLE_SECONDS = 5


def timed(what: str, action: Callable[[], object]) -> None:
    started = time.perf_counter()
    action()
    row(what, f"{time.perf_counter() - started:.2f} s")


def idle_cost(service: Embedded) -> None:
    up = psutil.Process(service.processes["up"].pid)
    processes = [up, *up.children(recursive=True)]
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(IDLE_SECONDS)
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    memory = sum(process.memory_info().rss for process in processes)
    row("`up`, idle", f"{used / IDLE_SECONDS:.1%} of a core, {memory / 2**30:.1f} GiB")


def each_process_alone(service: Embedded) -> None:
    def time_start(name: str, started: Callable[[], object], *options: object) -> None:
        def start() -> None:
            service.spawn(name, name, *options)
            service.wait_for(started, name)

        timed(f"`{name}`", start)

    time_start("web", lambda: service.get("/healthz").is_success, "--port", service.port)
    time_start("scheduler", lambda: "Scheduler started" in service.output("scheduler"))
    time_start("training-worker", lambda: service.get("/readyz").json()["checks"]["training"])

    port = free_port()
    service.environment |= {
        "SYSVEC_STORE_URL": str(service.data / "store"),
        "SYSVEC_ARTIFACT_KEYS": os.urandom(32).hex(),
        "SYSVEC_WORKER_TOKEN": os.urandom(32).hex(),
    }
    with httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False) as worker:
        options = ("--model", service.model, "--port", port)
        time_start("inference-worker", lambda: worker.get("/readyz").is_success, *options)


def main(model: str = DEFAULT_MODEL) -> None:
    """Run it twice if the model has yet to be downloaded."""
    heading("Until it is ready", "Cost")
    with tempfile.TemporaryDirectory() as folder:
        service = Embedded(Path(folder), model)
        try:
            timed("`--help`", lambda: service.run("--help"))
            timed("`up`, new folder", service.start)
            timed("`create-key`", service.create_key)
            idle_cost(service)
            timed("`up`, to stop", lambda: service.stop("up", signal.SIGTERM))
            timed("`up`, again", service.start)
            service.stop("up")
            each_process_alone(service)
        finally:
            service.close()


if __name__ == "__main__":
    typer.run(main)
