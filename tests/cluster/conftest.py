import pytest

from tests.cluster.images import build_all


@pytest.fixture(scope="session")
def built_images():
    build_all()


def pytest_collection_modifyitems(items):
    """What needs no image runs first, while `scripts/test-cluster` is still building them."""
    items.sort(key=lambda item: "built_images" in item.fixturenames)
