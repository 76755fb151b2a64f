"""The chart has the controller listen on `::`, whichever families the cluster has."""

import socket

import pytest

from controller.main import _listen


@pytest.mark.parametrize(
    ("has_ipv6", "addresses"), [(True, ["127.0.0.1", "::1"]), (False, ["127.0.0.1"])]
)
def test_every_address_means_each_family_that_the_machine_has(monkeypatch, has_ipv6, addresses):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    with _listen("::", 0) as listener:
        assert listener.family == (socket.AF_INET6 if has_ipv6 else socket.AF_INET)
        for address in addresses:
            with socket.create_connection((address, listener.getsockname()[1]), 20):
                assert listener.accept()[1][0].endswith(address)
