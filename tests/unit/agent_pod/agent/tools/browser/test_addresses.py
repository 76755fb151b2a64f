import random
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from agent_pod.agent.tools.base import InvalidCallError
from agent_pod.agent.tools.browser.addresses import MAX_CHARS, checked_address

SCHEMES = ["file", "javascript", "data", "chrome", "view-source", "devtools", "blob", "about"]


@pytest.mark.parametrize(
    ("given", "opened"),
    [
        ("Back", "back"),
        ("about:blank", "about:blank"),
        ("shop.test", "https://shop.test/"),
        ("shop:8000/x?a=b:c", "https://shop:8000/x?a=b:c"),
        ("//shop.test?q=../a@b", "https://shop.test/?q=../a@b"),
        ("HTTP://Shop.Test.:080/A#b", "http://shop.test:80/A#b"),
        ("127.0.0.1:8000", "https://127.0.0.1:8000/"),
        ("[0::1]:8000/é", "https://[::1]:8000/é"),
        ("bücher.test", "https://xn--bcher-kva.test/"),
    ],
)
def test_an_address_is_written_out(given, opened):
    assert checked_address(given) == opened


@pytest.mark.parametrize(
    ("reason", "addresses"),
    [
        ("Only web", ["ftp://a", "mailto:a@b", "about:blank#x", "https:a.test", "javascript:1"]),
        ("invisible", [" a.test", "a.test/\n", "a.test\\@b.test", "a\u200b.test", "a/\ud800"]),
        ("user name", ["https://ada:pw@a.test", "a.test@b.test", "//a:1@b.test"]),
        ("no valid host", ["", "/a", "http:///a", "a:0", "a:65536", "%61.test", "a..b", "[1]"]),
        ("no valid host", ["0x7f.1", "2130706433", "127.1", "010.0.0.1", "a\uff0fb.test"]),
        ("in its path", ["a.test/x/../delete", "a.test/x/%2E%2e/delete", "a.test/./x"]),
        ("longer", ["a.test/" + "x" * MAX_CHARS]),
    ],
)
def test_a_refusal_says_why(reason, addresses):
    for address in addresses:
        with pytest.raises(InvalidCallError, match=reason):
            checked_address(address)


def test_no_disguise_lets_another_scheme_through():
    chance = random.Random(1)
    for _ in range(2000):
        letters = [chance.choice((c, c.upper())) for c in chance.choice(SCHEMES)]
        disguise = chance.choice(["", " ", "\t", "\n", "\0", "\u00ad", "\ufeff"])
        letters.insert(chance.randint(0, len(letters)), disguise)
        rest = chance.choice(["", "1", "80/x", "//a.test/", "///etc/passwd", "https://a.test"])
        with pytest.raises(InvalidCallError):
            checked_address(f"{''.join(letters)}:{rest}")


def test_whatever_passes_is_a_plain_web_address_that_passes_unchanged():
    chance, passed = random.Random(2), 0
    pieces = [*"/:@?#.[]%\\ a1é\uff20\u3002", "http://", "https:", "file:", "a.test", "::1", "80"]
    for _ in range(10_000):
        with suppress(InvalidCallError):
            opened = checked_address("".join(chance.choices(pieces, k=chance.randint(1, 6))))
            parts, passed = urlsplit(opened), passed + 1
            assert parts.scheme in ("http", "https")
            assert parts.hostname and parts.netloc.isascii() and parts.username is None
            try:
                assert checked_address(opened) == opened
            except InvalidCallError:
                pytest.fail(opened)
    assert passed > 300
