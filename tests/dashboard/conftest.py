import pytest

from tests.dashboard.routes import furnish, signed_in


@pytest.fixture
def values(acme):
    return furnish(acme)


@pytest.fixture
def owner(acme):
    return signed_in(acme.member("owner").user)
