from itertools import islice

import pytest

from agent_pod.agent.attempt.collect import refusal
from agent_pod.agent.attempt.loose_ends import is_collected
from agent_pod.desktop.browser.downloads import makes_up_for, names_for
from agent_pod.desktop.browser.leaving import signs_out
from agent_pod.desktop_protocol.interface import Download


def download(name="a.csv", url="/a", state="completed", **sizes):
    return Download(id="1", url=url, name=name, state=state, **sizes)


@pytest.mark.parametrize(
    ("name", "second"),
    [("a.csv", "a (1).csv"), ("a.tar.gz", "a (1).tar.gz"), ("README", "README (1)")],
)
def test_a_name_that_is_taken_gets_a_number(name, second):
    assert list(islice(names_for(name), 2)) == [name, second]


def test_a_long_name_still_fits_a_file_system():
    name = next(names_for("é" * 125 + ".csv"))
    assert name.endswith("é.csv")
    assert len(name.encode()) <= 240


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (download(), True),
        (download(name="a-1205.csv", size=90), True),
        (download(url="/a?token=2", size=90), True),
        (download(name="b.csv", size=70), False),
        (download(url="/a?customer=2", size=70), False),
        (download(state="started"), False),
    ],
)
def test_only_the_same_file_makes_up_for_one_that_failed(later, expected):
    assert makes_up_for(later, download(state="failed", expected_size=90)) is expected


@pytest.mark.parametrize(
    ("pattern", "named", "nameless"),
    [
        *((each, True, True) for each in ("Downloads", "Downloads/*", "**/*.csv", "*", "**")),
        ("Downloads/a[1].csv", True, True),
        ("Downloads/*.pdf", False, True),
        *((each, False, False) for each in ("*.csv", "out/*", "Downloads/x/y")),
    ],
)
def test_whether_collect_would_take_a_download(pattern, named, nameless):
    assert is_collected(download("a[1].csv"), [pattern]) is named
    assert is_collected(download(""), [pattern]) is nameless


def test_a_partial_file_is_never_collected():
    assert "did not finish" in refusal("Downloads/a.csv.crdownload", 1, [])


def test_which_addresses_sign_out():
    out = ["logout", "Account/LogOff", "auth/sign_out", "do?action=doLogout", "endSession.aspx"]
    other = ["catalog-outlet", "blog_outline", "sheets/3/signoff", "saveAndLogout", "note"]
    assert [path for path in out + other if signs_out(f"https://logout.test/{path}")] == out
