import pytest

from deskfleet import Client
from deskfleet.standin import Script, StandIn, bash
from tests.support.controller_process import Controller
from tests.support.fake_desktop import FakeDesktop
from tests.support.pods import PodsInProcess


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet")) as started:
        yield started


@pytest.fixture
def client(controller, monkeypatch):
    """Also points the commands, and clients made without arguments, at the controller."""
    monkeypatch.setenv("DESKFLEET_URL", controller.url)
    monkeypatch.setenv("DESKFLEET_TOKEN", controller.token)
    with Client() as connected:
        yield connected
        for batch in connected.batches():
            connected.cancel(batch.name)


@pytest.fixture
def pods(controller):
    """Real pods on fake desktops that hold a few files. Each task runs one command, and ends."""

    def desktop():
        fake = FakeDesktop()
        fake.files = {"zone.txt": b"UTC", "mondays.txt": b"4", "out/a:b.txt": b"x"}
        return fake

    with (
        StandIn(Script([bash("pay"), "Done [/b] \x1b[2J"])) as model,
        PodsInProcess(controller, model, count=2, desktop=desktop) as running,
    ):
        yield running
