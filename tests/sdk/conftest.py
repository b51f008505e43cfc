"""The real API over HTTP, in this process, with jobs that end at once instead of training."""

from types import SimpleNamespace

import pytest

from apps.jobs.models import Job
from sysvec import SysVec
from sysvec._session import AsyncSession, BlockingSession
from tests.support.tenants import finish


@pytest.fixture
def sdk(live_server, acme, monkeypatch):
    monkeypatch.setenv("SYSVEC_BASE_URL", live_server.url)
    monkeypatch.setenv("SYSVEC_API_KEY", acme.key)
    with SysVec() as client:
        yield client


@pytest.fixture
def pauses(monkeypatch):
    """Records the SDK's pauses in place of taking them, and runs `meanwhile` in each."""
    pauses = SimpleNamespace(seconds=[], meanwhile=lambda: None)

    async def sleep(session, seconds):
        pauses.seconds.append(seconds)
        pauses.meanwhile()

    monkeypatch.setattr(BlockingSession, "sleep", sleep)
    monkeypatch.setattr(AsyncSession, "sleep", sleep)
    return pauses


@pytest.fixture
def trainer(pauses):
    """Ends queued jobs while the SDK waits. Set `trainer.hold` to have their versions held."""
    trainer = SimpleNamespace(hold=None)
    pauses.meanwhile = lambda: [
        finish(job, hold=trainer.hold, artifact=b"weights")
        for job in Job.objects.filter(status="queued")
    ]
    return trainer
