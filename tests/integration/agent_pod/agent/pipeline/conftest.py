import pytest

from deskfleet.standin import StandIn


@pytest.fixture(scope="module")
def model():
    with StandIn() as running:
        yield running
