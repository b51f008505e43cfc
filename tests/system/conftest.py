import pytest

from tests.support.service import Production

QUICK_RECOVERY = {
    "SYSVEC_LEASE_SECONDS": "4",
    "SYSVEC_RETRY_SECONDS": "0.1",
    "SYSVEC_MAX_ATTEMPTS": "8",
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture(scope="package")
def production(tmp_path_factory, tiny_model_folder, postgres, broker, s3):
    """The production layout with two training workers. A test mends whatever it breaks."""
    with Production(
        tmp_path_factory.mktemp("production"),
        tiny_model_folder,
        postgres=postgres,
        broker=broker,
        s3=s3,
        training_workers=2,
        environment=QUICK_RECOVERY,
    ) as running:
        yield running


@pytest.fixture(scope="package")
def acme(production):
    return production.tenants("acme")[0]
