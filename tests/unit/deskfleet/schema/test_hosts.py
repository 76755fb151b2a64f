import pytest

from deskfleet.schema.hosts import is_loopback


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST", "127.0.0.1", "127.0.0.2", "::1"])
def test_every_loopback_address_is_recognised(host):
    assert is_loopback(host)


@pytest.mark.parametrize("host", ["", "0.0.0.0", "192.0.2.1", "localhost.test", "127.0.0.1.test"])
def test_another_host_is_not_loopback(host):
    assert not is_loopback(host)
