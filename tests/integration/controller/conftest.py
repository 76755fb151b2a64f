import pytest

from tests.support.in_process_controller import open_office


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
async def office(tmp_path, database_url):
    async with open_office(tmp_path, database_url, lease_s=4, secrets_dir=tmp_path) as office:
        yield office
