import pytest_asyncio

from tests.support.desktop import open_workbench


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench(secure=True) as bench:
        yield bench
