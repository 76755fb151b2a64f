import json
import random
from contextlib import suppress

import pytest

from agent_pod.agent.secrets import Secrets
from agent_pod.agent.tools.browser.state import StateBlocks
from agent_pod.desktop_protocol.browser_interface import BrowserState, OpenTab
from agent_pod.desktop_protocol.interface import ActionError, Download, DownloadState
from deskfleet.standin.api_rules.browser_state import BrowserStates

SECRET = "zq@7 zq?zq"


def new_blocks(shows_paths=True):
    return StateBlocks(Secrets({"PW": SECRET}).mask, shows_paths)


def with_tabs(*ids, **fields):
    return BrowserState(tabs=[OpenTab(id=each, **fields) for each in ids])


def with_download(state, url="https://a.test/f"):
    download = Download(id="d", url=url, state=state, path="Downloads/f", size=3)
    return BrowserState(downloads=[download])


def test_only_the_call_that_opened_a_tab_reports_it():
    blocks = new_blocks()

    assert "state_changes" not in blocks.block(with_tabs("a"))
    assert blocks.block(with_tabs("a", "b"))["state_changes"] == [
        {"type": "tab_opened", "tab_id": "b"}
    ]
    blocks.note_tabs(with_tabs("a", "b", "c"))
    assert "state_changes" not in blocks.block(with_tabs("a", "b", "c"))


def test_a_download_event_comes_once_and_outlasts_a_failed_call():
    blocks, known = new_blocks(), {"download_id": "d", "url": "https://a.test/f"}

    assert blocks.block(with_download("started"))["state_changes"] == [
        {"type": "download_started", **known}
    ]
    assert "state_changes" not in blocks.block(with_download("started"))
    blocks.note_tabs(with_download("completed"))
    assert blocks.block(with_download("completed"))["state_changes"] == [
        {"type": "download_completed", **known, "size_bytes": 3, "path": "~/Downloads/f"}
    ]
    assert "state_changes" not in blocks.block(with_download("completed"))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ada:p@w@a.test/f?X-Amz-Signature=1#k", "https://a.test/f"),
        ("https://a.test/f;jsessionid=1", "https://a.test/f"),
        ("data:text/csv;base64,AAAA", "data:text/csv"),
        (f"https://a.test/{SECRET}/f", "https://a.test/{{secret:PW}}/f"),
    ],
)
def test_a_download_gives_away_no_way_in(url, shown):
    (event,) = new_blocks(shows_paths=False).block(with_download("completed", url))["state_changes"]

    assert (event["url"], "path" in event) == (shown, False)


def test_a_secret_is_masked_however_the_browser_has_encoded_it():
    state = with_tabs("a", title="a.test/?p=zq%407 zq?zq", url="https://a.test/?p=zq@7%20zq?zq")
    (tab,) = new_blocks().block(state)["tabs"]

    assert tab["title"] == "a.test/?p={{secret:PW}}"
    assert tab["url"] == "https://a.test/?p={{secret:PW}}"


def random_text(chance):
    pieces = ["", "a", " ", "\n", "\0", "\x85", "\u2028", "\u202e", "\ud800", "😀", "%0A", SECRET]
    start = "x" * chance.choice([0] * 30 + [295, 1995, 5000])
    return start + "".join(chance.choices(pieces, k=chance.randint(0, 3)))


def random_state(chance):
    most = chance.choice([3] * 30 + [250])

    def ids():
        return [
            chance.choice((str(n), random_text(chance))) for n in range(chance.randint(0, most))
        ]

    def texts(*names):
        return {name: random_text(chance) for name in names}

    tabs = [
        OpenTab.model_construct(id=key, is_active=chance.random() < 0.3, **texts("title", "url"))
        for key in ids()
    ]
    downloads = [
        Download.model_construct(
            id=key,
            state=chance.choice(list(DownloadState)),
            size=chance.randint(-1, 1),
            **texts("url", "path"),
        )
        for key in ids()
    ]
    return BrowserState.model_construct(tabs=tabs, downloads=downloads)


@pytest.mark.parametrize("seed", range(10))
def test_the_api_takes_every_block_whatever_the_desktop_sends(seed):
    chance, blocks, api = random.Random(seed), new_blocks(), BrowserStates()
    for _ in range(40):
        state, member = random_state(chance), chance.choice(["new_tab", "list_tabs", None])
        if member is None:
            blocks.note_tabs(state)
            continue
        with suppress(ActionError):
            block = blocks.block(state, opened=random_text(chance) if member == "new_tab" else None)

            api.read({"toolset_name": "browser", "name": member, "input": {}}, [block], "result")
            assert b"zq" not in json.dumps(block, ensure_ascii=False).encode()
