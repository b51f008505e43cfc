"""Running the worker until it is told to stop or its engine fails."""

import gc

import uvicorn

from gpu_worker.serving.app import create_app
from gpu_worker.serving.engine import start_engine
from gpu_worker.serving.options import WorkerOptions
from gpu_worker.serving.service import ChatService
from gpu_worker.store import ArtifactStore

_DRAIN_SECONDS = 60
# Enough to send errors. A request that waits for a dead engine to load its artifact never ends.
_FAILED_DRAIN_SECONDS = 2
# Longer than any client's or load balancer's, so that they never reuse a closing connection.
_KEEP_ALIVE_SECONDS = 620


class WorkerServer(uvicorn.Server):
    def __init__(
        self, options: WorkerOptions, store: ArtifactStore, token: str, host: str, port: int
    ) -> None:
        self.engine = start_engine(options)
        config = uvicorn.Config(
            create_app(ChatService(self.engine, store, options), token),
            host=host,
            port=port,
            log_config=None,
            access_log=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        # A full collection over the libraries' objects would pause every stream.
        gc.freeze()

    async def on_tick(self, counter: int) -> bool:
        if self.engine.alive:
            return await super().on_tick(counter)
        # A failed engine ends the process, so that whatever supervises it starts another.
        self.config.timeout_graceful_shutdown = _FAILED_DRAIN_SECONDS
        return True
