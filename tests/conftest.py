import pytest

from tests.support import tenants


@pytest.fixture
def web(db, settings, tmp_path):
    """The web tier, with a database and an object store of this test's own."""
    settings.STORE_URL = str(tmp_path / "store")
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(scope="session")
def tokenizer_folder(tmp_path_factory):
    return tenants.write_model_files(tmp_path_factory.mktemp("model"))


@pytest.fixture
def base_model(web, tokenizer_folder):
    """The default catalogue entry. It has a tokenizer but no weights, so it cannot be trained."""
    return tenants.add_base_model(tokenizer_folder, default=True)


@pytest.fixture
def acme(base_model):
    return tenants.Tenant("acme")


@pytest.fixture
def outsider(base_model):
    return tenants.Tenant("outsider")
