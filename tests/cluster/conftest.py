import pytest

from tests.cluster.images import build_all


@pytest.fixture(scope="session")
def built_images():
    build_all()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker has what needs the images, and mostly waits. Another has the rest meanwhile."""
    for item in items:
        needs_images = "built_images" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group("images" if needs_images else "rest"))
    # A desktop under gVisor is slow to start, so it is left until the other worker has ended.
    items.sort(key=lambda item: item.path.name == "test_container.py")
