import pytest

from tests.cluster.images import build_all


@pytest.fixture(scope="session")
def built_images():
    build_all()
