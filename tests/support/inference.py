"""A real inference worker in a process of its own, on either engine."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.servers import HOST, free_port, wait_until

ROOT = Path(__file__).parents[2]


def python_for(engine):
    if engine != "vllm":
        return sys.executable
    python = Path(os.environ.get("SYSVEC_TEST_VLLM_PYTHON", ROOT / ".venv-vllm/bin/python"))
    if not python.exists():
        pytest.skip("vLLM is not installed; run `make install-vllm`")
    return python


class WorkerProcess:
    def __init__(self, model, *, store_url, artifact_keys, token, engine="transformers", flags=()):
        self.url = f"http://{HOST}:{(port := free_port())}"
        self._command = [python_for(engine), "-m", "gpu_worker.serving", "--engine", engine]
        self._command += ["--model", model.id, "--revision", model.revision]
        self._command += map(str, ["--port", port, *flags])
        self._environment = os.environ | {
            "SYSVEC_STORE_URL": str(store_url),
            "SYSVEC_ARTIFACT_KEYS": (
                artifact_keys if isinstance(artifact_keys, str) else ",".join(artifact_keys)
            ),
            "SYSVEC_WORKER_TOKEN": token,
        }

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile("ab")
        self.process = subprocess.Popen(
            self._command,
            cwd=ROOT,
            env=self._environment,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        return self

    def __exit__(self, *_):
        # The whole group, as vLLM has processes of its own.
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._log.close()

    def output(self):
        return Path(self._log.name).read_text()

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.output()
            return httpx.get(f"{self.url}/readyz").is_success

        wait_until(ready, "the inference worker", timeout=600, ignore=httpx.TransportError)


@contextmanager
def running_worker(model, **settings):
    """Yields the URL of a worker that is ready. The settings are those of `WorkerProcess`."""
    with WorkerProcess(model, **settings) as worker:
        worker.wait_until_ready()
        yield worker.url
