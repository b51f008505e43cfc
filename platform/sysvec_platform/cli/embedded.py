"""`up`: the web server and the scheduler in this process, the two workers as its children."""

import asyncio
import os
import shlex
import signal
import socket
import sys
import threading
import time

import structlog
from django.conf import settings
from django.db import connection

from apps.vectors.catalogue import set_base_model
from apps.vectors.models import BaseModelEntry
from apps.workflows.sweeper import forget_workers
from sysvec_platform.cli import DEFAULT_MODEL
from sysvec_platform.cli.children import Child
from sysvec_platform.cli.setup import LOOPBACK, bind, on_stop_signals, remember_address

_DRAIN_SECONDS = 3
_STOP_SECONDS = 6
_WATCH_SECONDS = 0.25
_RESTART_SECONDS = 5

logger = structlog.get_logger(__name__)


def run_embedded(
    listener: socket.socket, lock: int, *, model_id: str | None, work_scale: float | None
) -> None:
    url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
    remember_address(url)
    with bind(LOOPBACK, 0) as probe:
        inference_port = probe.getsockname()[1]
    entry = _offer_only(model_id, f"http://{LOOPBACK}:{inference_port}", work_scale)
    forget_workers()
    connection.close()
    print(f"Starting SysVec on {entry.model_id}. The first start downloads it.", flush=True)

    on_stop_signals(lambda *_: sys.exit(0))  # until the web server takes them over
    workers: list[Child] = []
    try:
        workers.append(Child(["training-worker"], os.environ, lock))
        workers.append(_inference_worker(entry, inference_port, lock))
        _serve(listener, url, workers)
    finally:
        on_stop_signals(signal.SIG_DFL)  # a second signal ends everything at once
        deadline = time.monotonic() + _STOP_SECONDS
        for worker in workers:
            worker.ask_to_stop()
        for worker in workers:
            worker.end(deadline=deadline)


def _offer_only(
    model_id: str | None, inference_url: str, work_scale: float | None
) -> BaseModelEntry:
    """Only this model will have workers, so requests for another must be refused, not kept."""
    entries = BaseModelEntry.objects.order_by("-is_default", "-id")
    model_id = model_id or entries.values_list("model_id", flat=True).first() or DEFAULT_MODEL
    entry = set_base_model(
        model_id=model_id, inference_url=inference_url, default=True, work_scale=work_scale
    )
    entries.exclude(pk=entry.pk).update(is_current=False, inference_url=inference_url)
    return entry


def _inference_worker(entry: BaseModelEntry, port: int, lock: int) -> Child:
    """It gets neither the database nor the key to prompts."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("SYSVEC_") or name.startswith("SYSVEC_LOG_")
    } | {
        "SYSVEC_STORE_URL": settings.STORE_URL,
        "SYSVEC_ARTIFACT_KEYS": ",".join(settings.ARTIFACT_KEYS),
        "SYSVEC_WORKER_TOKEN": settings.WORKER_TOKEN,
    }
    options = [f"--model={entry.model_id}", f"--revision={entry.revision}", f"--port={port}"]
    return Child(["inference-worker", *options], environment, lock)


def _serve(listener: socket.socket, url: str, workers: list[Child]) -> None:
    # Imported now, while the workers load their own libraries.
    from apps.dashboard.access import welcome_link
    from sysvec_platform.cli.scheduler import scheduling
    from sysvec_platform.cli.serving import WebServer
    from sysvec_platform.health import readiness

    server = WebServer(_DRAIN_SECONDS)
    greeting = _greeting(url, welcome_link(url))
    connection.close()

    async def supervise() -> str | None:
        serving = asyncio.create_task(server.serve([listener]))
        ready, failure = False, None
        while not (await asyncio.wait([serving], timeout=_WATCH_SECONDS))[0]:
            ended = [worker for worker in workers if worker.exit_code is not None]
            if ready:
                for worker in ended:
                    await asyncio.to_thread(_restart, worker)
            elif ended:
                failure = f"The {ended[0].name} could not start. Its reason is above."
                server.should_exit = True
            elif ready := all((await readiness()).values()):
                print(greeting, flush=True)
        await serving
        return failure

    with (
        scheduling(threading.Event()),
        asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner,
    ):
        if failure := runner.run(supervise()):
            raise SystemExit(failure)


def _restart(worker: Child) -> None:
    if time.monotonic() - worker.started < _RESTART_SECONDS:
        return  # so that one which cannot start does not take the whole machine
    logger.error("A worker ended, and starts again", worker=worker.name, code=worker.exit_code)
    if worker.name == "training-worker":
        forget_workers()
        connection.close()
    worker.start()


def _greeting(url: str, link: str) -> str:
    data = shlex.quote(str(settings.DATA_DIR))
    return f"""
SysVec is ready. Ctrl-C stops it.

  Dashboard: {link}
             (this link signs you in, once)
  API:       {url}/v1
  A key:     sysvec-server create-key --data {data} --org NAME --scope manage
"""
