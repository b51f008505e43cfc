import pytest

from tests.chat.scripted_worker import ScriptedWorker
from tests.chat.support import PROMPT
from tests.support.tenants import finish


@pytest.fixture
def worker(base_model):
    with ScriptedWorker() as scripted:
        base_model.inference_url = scripted.url
        base_model.save()
        yield scripted


@pytest.fixture
def shop(acme, worker):
    """The live version of acme's vector `shop`."""
    return finish(acme.create("shop", PROMPT), withheld=["SILVER-HERON"])


@pytest.fixture(scope="package")
def owner(service):
    """A tenant of the real service, with the live vector `bakery`."""
    (tenant,) = service.tenants("gateway")
    tenant.release("bakery", tenant.submit("bakery"))
    return tenant
