"""Which requests an action waits for, on a clock that is ours to move."""

import itertools

import pytest

from agent_pod.desktop.browser.loading.open_requests import OpenRequest, OpenRequests, RequestKind
from agent_pod.desktop.browser.loading.request_history import shape_of


class Traffic:
    def __init__(self):
        self.now = 0.0
        self.requests = OpenRequests(lambda: self.now)
        self._keys = map(str, itertools.count())

    def act(self):
        self.requests.begin_action()
        self.requests.end_input()

    def send(self, path, kind=RequestKind.RESOURCE, body=""):
        key = next(self._keys)
        self.requests.begin(key, OpenRequest(kind, shape_of("POST", path, body), "session"))
        return key

    def answer(self, key, after=0.0):
        self.now += after
        self.requests.end(key)

    def load_page(self):
        self.act()
        self.answer(self.send("/page", RequestKind.PAGE), 0.1)

    def wait(self):
        """The seconds that the action waits if nothing more is answered, and whether it warns."""
        began = self.now
        while self.requests.is_awaited():
            self.now += 0.01
        self.requests.end_action(gave_up=False)
        return round(self.now - began), self.requests.is_unfinished()


@pytest.fixture
def traffic():
    return Traffic()


def test_a_slow_answer_is_waited_for_every_time(traffic):
    for _ in range(10):
        traffic.act()
        key = traffic.send("/save")
        traffic.now += 25
        assert traffic.requests.is_awaited()
        traffic.answer(key)
        assert traffic.wait() == (0, False)


def test_a_request_that_hangs_costs_the_whole_wait_once_and_always_warns(traffic):
    for number, seconds in enumerate([30, 3, 3]):
        traffic.act()
        traffic.send(f"/orders/{number}/save?t={'abc'[number]}")
        assert traffic.wait() == (seconds, True)
    traffic.act()
    assert traffic.wait() == (0, False)


def test_one_that_is_answered_in_the_end_is_waited_for_again(traffic):
    traffic.act()
    key = traffic.send("/save")
    traffic.wait()
    traffic.answer(key, 5)
    assert not traffic.requests.is_unfinished()
    traffic.now += 2
    traffic.act()
    traffic.send("/save")
    assert traffic.wait() == (30, True)


def test_what_follows_a_late_answer_is_still_the_actions(traffic):
    traffic.act()
    key = traffic.send("/save")
    traffic.wait()
    traffic.answer(key, 5)
    traffic.send("/list")
    assert traffic.requests.is_unfinished()


def test_a_long_poll_that_every_page_opens_holds_up_the_first(traffic):
    for expected in [(30, True), (0, False)]:
        traffic.load_page()
        traffic.send("/news")
        assert traffic.wait() == expected


def test_one_that_later_requests_overtake_is_given_up_sooner(traffic):
    traffic.load_page()
    traffic.send("/news")
    traffic.now += 0.01
    traffic.answer(traffic.send("/menu"))
    assert traffic.wait() == (10, True)


def test_a_name_excuses_only_what_the_input_did_not_send(traffic):
    traffic.load_page()
    traffic.send("/erp/bus")
    assert traffic.wait() == (0, False)
    traffic.act()
    traffic.send("/newsletter/subscribe")
    assert traffic.wait() == (30, True)


def test_a_renewed_long_poll_excuses_no_other_request_to_its_address(traffic):
    poll = traffic.send("/rpc", body='{"method": "changes", "id": 1}')
    traffic.now += 20
    traffic.act()
    traffic.answer(poll)
    traffic.send("/rpc", body='{"method": "changes", "id": 2}')
    assert not traffic.requests.is_awaited()
    traffic.send("/rpc", body='{"method": "save", "id": 3}')
    assert traffic.wait() == (30, True)


def test_a_page_that_polls_often_holds_up_its_first_step_briefly_and_no_other(traffic):
    traffic.load_page()
    traffic.send("/status")
    while traffic.requests.is_awaited():
        traffic.now += 0.2
        traffic.send("/status")
    assert 3 < traffic.now < 4
    assert traffic.wait() == (0, False)
    traffic.act()
    traffic.send("/status")
    assert traffic.wait() == (0, False)


def test_quick_polling_gets_no_time_to_be_drawn_and_hides_no_slow_request_like_it(traffic):
    for _ in range(2):
        traffic.answer(traffic.send("/orders/1"), 0.05)
        traffic.now += 1
    traffic.act()
    slow = traffic.send("/orders/2")
    for _ in range(35):
        traffic.answer(traffic.send("/orders/1"), 0.2)
    assert traffic.requests.is_awaited() and traffic.requests.answered is None
    traffic.answer(slow)
    assert traffic.requests.answered == traffic.now and not traffic.requests.is_awaited()


def test_a_socket_that_does_not_reply_holds_up_one_step(traffic):
    for expected in [(10, True), (1, False)]:
        traffic.act()
        traffic.send("/socket", RequestKind.MESSAGE)
        assert traffic.wait() == expected


@pytest.mark.parametrize("is_shown", [False, True])
def test_a_page_that_was_given_up_on_warns_for_as_long_as_the_old_one_shows(traffic, is_shown):
    traffic.act()
    traffic.requests.by_id[traffic.send("/report", RequestKind.PAGE)].is_shown = is_shown
    assert traffic.wait() == (30, True)
    traffic.act()
    assert traffic.wait() == (0, not is_shown)
