import pytest

from controller.permits.settings import limit_settings
from tests.support.permit_store import NOON, Books


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def store(request, tmp_path_factory):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path_factory.mktemp('books')}/books.db"
    else:
        url = request.getfixturevalue("postgres").new_database()
    books = Books(url)
    yield books
    books.database.close()


@pytest.fixture
def books(store):
    store.empty()
    store.now = NOON
    return store


@pytest.fixture
def configure(monkeypatch):
    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"DESKFLEET_{name.upper()}", str(value))
        limit_settings.cache_clear()

    yield configure
    limit_settings.cache_clear()
