"""The command that starts an inference worker."""

import os
from typing import Annotated

import typer
from typer import Option

from gpu_worker.logs import adopt_logger, configure_logging
from gpu_worker.protocol.errors import WorkerError
from gpu_worker.protocol.models import resolve_model
from gpu_worker.serving.options import EngineName, Precision, WorkerOptions
from gpu_worker.store import MIN_KEY_LENGTH, ArtifactStore, Cipher, open_store


def serve(
    model: Annotated[str, Option(help="A hub id or a folder.")],
    revision: Annotated[str | None, Option(help="The catalogue's revision.")] = None,
    host: str = "127.0.0.1",
    port: int = 8001,
    engine: EngineName = WorkerOptions.engine,
    dtype: Annotated[Precision | None, Option(help="Default: the faster one.")] = None,
    max_batch: Annotated[
        int, Option(min=1, help="Answers written at once.")
    ] = WorkerOptions.max_batch,
    max_queue: Annotated[
        int, Option(min=0, help="Answers that may wait; further requests get 503.")
    ] = WorkerOptions.max_queue,
    bank_slots: Annotated[
        int, Option(min=1, help="Artifacts kept in memory.")
    ] = WorkerOptions.bank_slots,
    context_length: Annotated[int | None, Option(min=2, help="Default: the model's.")] = None,
    cache_gib: Annotated[float | None, Option(min=0, help="Memory for the KV cache.")] = None,
    tool_call_parser: Annotated[
        str | None, Option(help="vLLM's name for the model's tool-call format.")
    ] = None,
) -> None:
    """Serve one base model and its vectors to the gateway."""
    if bank_slots < max_batch:
        raise typer.BadParameter("--bank-slots must be at least --max-batch.")
    token = _setting("SYSVEC_WORKER_TOKEN")
    if len(token) < MIN_KEY_LENGTH:
        raise typer.BadParameter(f"SYSVEC_WORKER_TOKEN needs {MIN_KEY_LENGTH} characters or more.")
    try:
        keys = [key.strip() for key in _setting("SYSVEC_ARTIFACT_KEYS").split(",")]
        store = ArtifactStore(open_store(_setting("SYSVEC_STORE_URL")), Cipher(keys))
    except ValueError as error:
        raise typer.BadParameter(f"SYSVEC_STORE_URL or SYSVEC_ARTIFACT_KEYS: {error}") from None

    # Imported here so that other commands, and --help, need no torch.
    from gpu_worker.serving.server import WorkerServer

    try:
        options = WorkerOptions(
            model=resolve_model(model, revision),
            engine=engine,
            dtype=dtype,
            max_batch=max_batch,
            max_queue=max_queue,
            bank_slots=bank_slots,
            context_length=context_length,
            cache_gib=cache_gib,
            tool_call_parser=tool_call_parser,
        )
        server = WorkerServer(options, store, token, host, port)
    except WorkerError as error:
        raise SystemExit(str(error)) from None
    # Only now can an error quote a conversation; a failure to start is printed in full.
    configure_logging()
    for library in ("transformers", "vllm"):
        adopt_logger(library)
    server.run()
    if not server.should_exit:
        raise SystemExit("The engine failed.")


def _setting(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise typer.BadParameter(f"Set the environment variable {name}.")
    return value
