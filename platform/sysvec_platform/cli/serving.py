"""The HTTP server of `web` and `up`."""

import gc
import socket

import uvicorn
from django.urls import get_resolver

from apps.chat.worker import keeping_connections
from sysvec_platform.cli.setup import on_stop_signals
from sysvec_platform.web import application

DRAIN_SECONDS = 60
# Longer than a load balancer's, so that it never reuses a connection that is closing.
_KEEP_ALIVE_SECONDS = 620


class WebServer(uvicorn.Server):
    """On SIGTERM it stops listening, and lets open requests and streams finish."""

    def __init__(self, drain_seconds: int = DRAIN_SECONDS) -> None:
        config = uvicorn.Config(
            application,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,
        )
        super().__init__(config)
        get_resolver().url_patterns  # noqa: B018 (imports every view, so no request has to)
        # A full collection over the libraries' objects would pause every stream.
        gc.freeze()
        # Once drained, uvicorn raises the signal again, which by default is an unclean exit.
        on_stop_signals(self.handle_exit)

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        async with keeping_connections():
            await super().serve(sockets)
