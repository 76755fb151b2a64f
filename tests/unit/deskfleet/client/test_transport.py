import httpx2
import pytest

from deskfleet.client.transport import Request, retry_delay


@pytest.mark.parametrize(
    ("idempotent", "reply", "waited_s", "again"),
    [
        (True, httpx2.ReadError(""), 0, True),
        (True, httpx2.Response(503), 59, True),
        (True, httpx2.Response(503), 60, False),
        (True, httpx2.Response(409), 0, False),
        (False, httpx2.ConnectError(""), 0, True),
        (False, httpx2.ReadError(""), 0, False),
        (False, httpx2.Response(504), 0, False),
    ],
)
def test_a_request_is_sent_again_only_if_that_is_harmless(idempotent, reply, waited_s, again):
    request = Request("POST", "/", idempotent=idempotent)
    assert (retry_delay(request, reply, waited_s, 60) is not None) == again
