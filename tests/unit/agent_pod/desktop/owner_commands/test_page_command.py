import pytest

from agent_pod.desktop.browser.page_reading.private_page import RawAnswer
from agent_pod.desktop.owner_commands import cookie_file
from agent_pod.desktop.owner_commands.page_command import (
    read_options,
    row_complaint,
    rows_with,
    text_of_content,
)
from agent_pod.desktop_protocol.interface import ActionError

URL = "https://erp.example.com/list"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (URL, f"{URL}?q=a%3Db%20%26%23%2B"),
        (f"{URL}?all#top", f"{URL}?all&q=a%3Db%20%26%23%2B#top"),
        (f"{URL}#/find?all", f"{URL}#/find?all&q=a%3Db%20%26%23%2B"),
    ],
)
def test_a_value_is_encoded_into_the_query(url, expected):
    assert read_options([url, "--any-page", "q=a=b &#+"]).url == expected


def test_a_cell_that_looks_like_an_option_is_data():
    options = read_options([URL, "--row", "--any-page", "-5", "--has-row"])
    assert (options.row, options.any_page) == (["--any-page", "-5", "--has-row"], False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "URL"),
        ([URL, "--row", "Acme", " "], "value 2 of --row is empty"),
        ([URL, "--row"], "wrong number"),
        ([URL, "--has-row", "a", "b"], "wrong number"),
        ([URL, "Acme"], "not NAME=VALUE"),
        ([URL, "--timeout", "nan"], "above 0"),
        ([URL, "--ignore", ""], "need a text"),
        (["javascript:1"], "must begin with http"),
        (["http://[/"], "no address"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ActionError, match=words):
        read_options(arguments)


@pytest.mark.parametrize(
    ("rows", "passes"),
    [
        ([["1", "Cafe\u0301", "01067"], ["2", "Café Ltd", "99"]], True),
        ([["[Café]", "01067"]], False),
        ([["Café Ltd", "01067"]], False),
        ([["Café", "1067"]], False),
        ([["Café", ""], ["Other", "01067"]], False),
        ([["Café", "01067"], ["Café", "01067"]], False),
        ([["Café", "01067"], ["Café", "99"]], False),
    ],
)
def test_a_row_must_be_there_once_and_whole(rows, passes):
    complaint = row_complaint(["Café", "01067"], rows_with("Café", rows))
    assert bool(complaint) != passes and "01067" not in complaint


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_export_is_printed_in_utf_8(encoding):
    body, named = "é,1\r\n".encode(encoding), encoding.removesuffix("-sig")
    assert text_of_content(RawAnswer(body, named), None) == "é,1\n"
    assert text_of_content(RawAnswer(body, "ascii"), named) == "é,1\n"
    if named == "utf-8":
        assert text_of_content(RawAnswer(body, None), None) == "é,1\n"
    else:
        with pytest.raises(ActionError, match="--encoding"):
            text_of_content(RawAnswer(body, None), None)


def cookie(**fields):
    plain = {"domain": "a.example", "path": "/", "secure": False, "expires": -1}
    return plain | {"name": "n", "value": "v"} | fields


def test_the_cookie_file_keeps_each_cookies_reach_and_takes_no_line_from_a_value():
    cookies = [
        cookie(),
        cookie(domain=".a.example", secure=True, expires=2e9, path="/p"),
        cookie(domain="[::1]"),
        cookie(value="x\nb.example\tFALSE\t/\tFALSE\t0\tn\tv"),
    ]
    assert cookie_file.written(cookies).splitlines()[1:] == [
        "a.example\tFALSE\t/\tFALSE\t0\tn\tv",
        ".a.example\tTRUE\t/p\tTRUE\t2000000000\tn\tv",
        "::1\tFALSE\t/\tFALSE\t0\tn\tv",
    ]


def test_only_what_a_command_changed_goes_back_to_the_browser():
    before = cookie_file.written([cookie()])
    after = f"{before}# A comment\n#HttpOnly_.b.example\tTRUE\t/\tTRUE\t0\tid\t7\n"
    (added,) = cookie_file.changed(before, after)
    assert added == {"url": "https://b.example/", "domain": ".b.example", "path": "/"} | {
        "name": "id",
        "value": "7",
        "secure": True,
        "httpOnly": True,
    }
