import anthropic
import pytest

from deskfleet.standin import StandIn, click
from tests.support.messages_api import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def model(clock):
    with StandIn(lambda _: click(3, 4), clock=clock) as model:
        yield model


@pytest.fixture(scope="session")
def _client():
    with anthropic.Anthropic(base_url="http://127.0.0.1", api_key="unset", max_retries=0) as client:
        yield client


@pytest.fixture
def client(_client, model):
    # A copy shares the HTTP client, which is slow to build.
    return _client.copy(base_url=model.url, api_key=model.api_key)
