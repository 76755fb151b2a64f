import pytest

from controller.config.settings import limit_settings
from tests.support.in_process_controller import open_fleet
from tests.support.permit_store import NOON, PermitStore


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
async def fleet(tmp_path, database_url):
    async with open_fleet(tmp_path, database_url, lease_s=4, secrets_dir=tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def shared_store(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('permits')}/store.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    store = PermitStore(url)
    yield store
    store.database.close()


@pytest.fixture
def store(shared_store):
    shared_store.empty()
    shared_store.now = NOON
    return shared_store


@pytest.fixture
def configure(monkeypatch):
    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"DESKFLEET_{name.upper()}", str(value))
        limit_settings.cache_clear()

    yield configure
    limit_settings.cache_clear()
