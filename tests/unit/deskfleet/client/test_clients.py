import inspect

import pytest

from deskfleet import AsyncClient, Client, FleetError
from deskfleet.client import submit
from tests.support.manual import page


def test_both_clients_have_the_methods_that_the_manual_lists():
    sync, awaited = ({n for n in dir(kind) if n[0] != "_"} for kind in (Client, AsyncClient))
    assert sync == awaited
    assert {name for name in sync if f"`{name}(" not in page("reference/python-client.md")} == {
        "close"
    }


@pytest.mark.parametrize(("url", "token"), [("localhost:8420", "t"), ("http://127.0.0.1:1", None)])
def test_a_client_says_what_it_lacks(url, token):
    with pytest.raises(FleetError, match="not a fleet's URL" if token else "DESKFLEET_TOKEN"):
        Client(url, token)


def test_only_the_async_clients_methods_are_coroutines():
    assert inspect.iscoroutinefunction(AsyncClient("http://127.0.0.1:1", "t").submit)
    assert not inspect.iscoroutinefunction(Client("http://127.0.0.1:1", "t").submit)
    assert Client.submit.__doc__ == AsyncClient.submit.__doc__ == submit.submit.__doc__
