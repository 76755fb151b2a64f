from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from agent_pod.desktop.acting.guard import InputGuard, Place, Reach, departure
from agent_pod.desktop.browser.loading.open_requests import OpenRequest, OpenRequests, RequestKind
from agent_pod.desktop_protocol.interface import InputStoppedError

BROWSER, EDITOR, DIALOG = 1, 2, 3


def place(*windows, **pages):
    """The last window has the keyboard."""
    active = windows[-1]
    return Place(active, min(active, EDITOR), active == DIALOG, set(windows), pages)


@pytest.mark.parametrize(
    ("before", "now", "least"),
    [
        (place(BROWSER), place(BROWSER), Reach.NOTHING),
        (place(BROWSER), place(BROWSER, EDITOR), Reach.OPENS),
        (place(BROWSER, a="/list"), place(BROWSER, a="/sign-in"), Reach.OPENS),
        (place(EDITOR, DIALOG), place(EDITOR), Reach.OPENS),
        (place(BROWSER, EDITOR), place(BROWSER), Reach.ANYTHING),
        (place(BROWSER, EDITOR, DIALOG), place(BROWSER), Reach.ANYTHING),
        (place(BROWSER, a="/", b="/"), place(BROWSER, a="/"), Reach.ANYTHING),
    ],
)
def test_a_change_stops_input_unless_the_last_step_explains_it(before, now, least):
    assert [departure(before, now, reach) is None for reach in Reach] == [
        reach >= least for reach in Reach
    ]


async def test_each_page_that_outlasts_its_wait_stops_input_until_the_model_has_seen_that():
    requests = OpenRequests()
    loading = SimpleNamespace(requests=requests, is_overdue=requests.is_unfinished)
    display = Mock(active_window=lambda: BROWSER, windows=lambda: {BROWSER})
    guard = InputGuard(display, SimpleNamespace(tabs=SimpleNamespace(open=[]), loading=loading))
    for key in ("first", "again"):
        requests.begin_action()
        requests.begin(key, OpenRequest(RequestKind.PAGE, "/report", "session"))
        requests.end_action(gave_up=True)
        with pytest.raises(InputStoppedError, match="still loading"):
            await guard.check()
        guard.note_screenshot()
        await guard.check()
