"""The estimate of unanswered requests, on what a real TLS library writes."""

import ssl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_pod.agent.proxy.pending_requests import PendingRequests
from agent_pod.agent.proxy.tls_tunnel import TlsRecords, TunnelWatch
from tests.support.certificate_authority import CertificateAuthority


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("authority"))


class Tunnel:
    """A client and a server in memory, with a watch between them and a clock that tests move."""

    def __init__(self, authority, version):
        self.now = 1.0
        self.requests = PendingRequests(lambda: self.now)
        self.watch = TunnelWatch(self.requests)
        self._up, self._down = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._to_client, self._to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
        trust = ssl.create_default_context(cafile=authority.bundle)
        trust.maximum_version = version
        self._client = trust.wrap_bio(self._to_client, self._up, server_hostname="127.0.0.1")
        self._server = authority.server.wrap_bio(self._to_server, self._down, server_side=True)

    def shake_hands(self, early=b""):
        """`early` is sent as soon as the client may, ahead of TLS 1.3's tickets."""
        waiting = [self._client, self._server]
        while waiting:
            side = waiting.pop(0)
            try:
                side.do_handshake()
                if early and side is self._client:
                    side.write(early)
            except ssl.SSLWantReadError:
                waiting.append(side)
            self._relay()

    def client_sends(self, size):
        self._client.write(bytes(size))
        self._relay()

    def server_sends(self, size, after_s=0.0):
        self.now += after_s
        self._server.write(bytes(size))
        self._relay()

    @property
    def unanswered(self):
        return self.requests.unanswered_since(0)

    def _relay(self):
        if data := self._up.read():
            self.watch.from_client(data)
            self._to_server.write(data)
        if data := self._down.read():
            self.watch.from_server(data)
            self._to_client.write(data)


@pytest.fixture(params=["TLSv1_2", "TLSv1_3"])
def tunnel(request, authority):
    return Tunnel(authority, ssl.TLSVersion[request.param])


def test_a_connection_opened_ahead_of_need_holds_nothing_up(tunnel):
    tunnel.shake_hands()
    assert tunnel.unanswered == 0


def test_session_tickets_are_no_answer(tunnel):
    tunnel.shake_hands(early=bytes(500))
    assert tunnel.unanswered == 1
    tunnel.server_sends(300, after_s=1)
    assert (tunnel.unanswered, tunnel.requests.last_answer_since(0)) == (0, 2)


def test_http2s_own_frames_are_neither_requests_nor_answers(tunnel):
    preface, settings_frame, acknowledgement, window_update, ping = 70, 40, 9, 13, 17
    tunnel.shake_hands(early=bytes(preface))
    assert tunnel.unanswered == 0
    tunnel.client_sends(400)
    for size in (settings_frame, acknowledgement, window_update, ping):
        tunnel.server_sends(size)
    assert tunnel.unanswered == 1
    tunnel.server_sends(120, after_s=1)
    tunnel.client_sends(ping)
    assert tunnel.unanswered == 0


def test_a_closed_tunnel_waits_for_nothing(tunnel):
    tunnel.shake_hands(early=bytes(500))
    tunnel.watch.close()
    assert tunnel.unanswered == 0


def test_a_long_poll_from_before_the_action_is_not_counted():
    moments = iter([1, 3, 4, 5])
    requests = PendingRequests(lambda: next(moments))
    poll, fetch = requests.begin(), requests.begin()
    assert (requests.unanswered_since(2), requests.last_answer_since(2)) == (1, None)
    fetch.answer()
    poll.answer()
    assert (requests.unanswered_since(2), requests.last_answer_since(2)) == (0, 4)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.binary(max_size=200), max_size=6), st.integers(1, 300))
def test_records_are_found_wherever_the_stream_is_split(bodies, step):
    stream = b"".join(b"\x17\x03\x03" + len(body).to_bytes(2) + body for body in bodies)
    records = TlsRecords()
    pieces = (stream[at : at + step] for at in range(0, len(stream), step))
    found = [(each.size, each.opening) for piece in pieces for each in records.feed(piece)]
    assert found == [(len(body), body[:80]) for body in bodies]
