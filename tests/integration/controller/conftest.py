import shutil
from contextlib import closing

import pytest

from controller.config.settings import limit_settings
from controller.store.database import Database
from controller.store.migrate import upgrade
from tests.support.in_process_controller import open_fleet
from tests.support.permit_store import NOON, PermitStore


def make_tables(url):
    """Not as a controller's write, which would start the fleet's clock."""
    with closing(Database(url)) as database, database.engine.begin() as connection:
        upgrade(connection)
    return database.url.database


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return make_tables(f"sqlite:///{tmp_path_factory.mktemp('template')}/store.db")


@pytest.fixture(scope="session")
def postgresql_template(postgres):
    return make_tables(postgres.new_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """A copy of empty tables, since the migrations take longer than most tests."""
    template = request.getfixturevalue(f"{request.param}_template")
    if request.param == "sqlite":
        yield f"sqlite:///{shutil.copy(template, tmp_path)}"
    else:
        server = request.getfixturevalue("postgres")
        yield (url := server.new_database(copy_of=template))
        server.drop_database(url)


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
