import pytest

from deskfleet.standin import StandIn
from tests.support.controller_process import Controller
from tests.support.form_desktop import Forms

SECRET = 'pa\'ss "$(touch pwned)" word'


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with Controller(folder, env={"DESKFLEET_SECRET_PASSWORD": SECRET}) as running:
        running.secret = SECRET
        yield running


@pytest.fixture
def model():
    with StandIn() as running:
        yield running


@pytest.fixture
def forms():
    with Forms() as running:
        yield running
