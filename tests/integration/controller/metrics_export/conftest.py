import pytest

from tests.support.in_process_controller import open_fleet


@pytest.fixture
async def fleet(tmp_path, database_url):
    async with open_fleet(tmp_path, database_url, lease_s=4, cost_labels=["team"]) as fleet:
        yield fleet
