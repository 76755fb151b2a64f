"""`deskfleet-page`: its arguments, what it prints, and its exit status."""

import argparse
import asyncio
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn
from urllib.parse import quote, urlencode, urlsplit

from agent_pod.desktop import pdf_text
from agent_pod.desktop.browser.devtools import DevToolsError
from agent_pod.desktop.browser.page_reading import page_signs, page_text
from agent_pod.desktop.browser.page_reading.page_requests import NOT_THERE
from agent_pod.desktop.browser.page_reading.page_text import PagePart
from agent_pod.desktop.browser.page_reading.private_page import PrivatePage, PrivatePages, RawAnswer
from agent_pod.desktop.browser.page_tree.outline import outline
from agent_pod.desktop.owner_commands import page_verdict
from agent_pod.desktop.owner_commands.page_client import CANNOT_TELL
from agent_pod.desktop_protocol.interface import ActionError, PageError, PageLoad

_NO_SUCH_ROW, _NO_SUCH_PAGE = 1, 4
_TIMEOUT_S = 60
_OTHER_CONTENT = 'Give its --encoding, such as cp1252, or use curl -b "$DESKFLEET_COOKIES"'
_USAGE = (
    "deskfleet-page URL [NAME=VALUE ...] [--wait-for TEXT] [--timeout SECONDS] [--any-page]"
    " [--ignore TEXT] [--encoding NAME] [--tree | --row KEY [CELL ...] | --has-row KEY]"
)


@dataclass
class PageAnswer:
    status: int = 0
    text: str = ""
    complaint: str = ""
    unread: PageLoad | None = None
    doubts: list[PageLoad] = field(default_factory=list)


class PageOptions(argparse.Namespace):
    url: str
    query: list[str]
    wait_for: str | None
    timeout: float
    any_page: bool
    encoding: str | None
    tree: bool
    ignore: list[str]
    row: list[str] | None = None
    has_row: list[str] | None = None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ActionError(f"{message}. Usage: {_USAGE}")


def read_options(arguments: Sequence[str]) -> PageOptions:
    """Raises ActionError."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("url", metavar="URL")
    parser.add_argument("query", nargs="*", default=[])
    parser.add_argument("--wait-for")
    parser.add_argument("--encoding")
    parser.add_argument("--timeout", type=float, default=_TIMEOUT_S)
    parser.add_argument("--any-page", action="store_true")
    parser.add_argument("--tree", action="store_true")
    parser.add_argument("--ignore", action="append", default=[])
    # What follows either of these is a row's data, even if it looks like an option.
    end = next((at for at, word in enumerate(arguments) if word in ("--row", "--has-row")), None)
    options = parser.parse_intermixed_args(arguments[:end], PageOptions())
    if end is not None:
        name, cells = arguments[end], [_comparable(cell) for cell in arguments[end + 1 :]]
        if not cells or (name == "--has-row" and cells[1:]):
            parser.error(f"{name} has the wrong number of values")
        if options.tree:
            parser.error(f"--tree does not go with {name}")
        if "" in cells:
            raise ActionError(
                f"value {cells.index('') + 1} of {name} is empty, so it proves nothing."
            )
        setattr(options, name[2:].replace("-", "_"), cells)
    if "" in (options.wait_for, *options.ignore) or not options.timeout > 0:
        parser.error("--wait-for and --ignore need a text, and --timeout a number above 0")
    if stray := [word for word in options.query if "=" not in word]:
        parser.error(f"{stray[0]!r} is not NAME=VALUE")
    options.url = _address(options.url, options.query)
    return options


def _address(url: str, query: Sequence[str]) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it must begin with http:// or https://, and a host")
        more = urlencode([pair.partition("=")[::2] for pair in query], quote_via=quote)
    except ValueError as error:
        raise ActionError(f"{url!r} is no address of a page: {error}.") from None
    if not more:
        return url
    if parts.fragment.startswith(("/", "!")):
        return f"{url}{'&' if '?' in parts.fragment else '?'}{more}"
    return parts._replace(query="&".join(filter(None, (parts.query, more)))).geturl()


def _comparable(cell: str) -> str:
    return unicodedata.normalize("NFC", page_text.tidy(cell))


def rows_with(key: str, rows: Sequence[Sequence[str]]) -> list[list[str]]:
    return [cells for row in rows if key in (cells := [_comparable(cell) for cell in row])]


def has_row(key: str, page: PagePart, doubts: Sequence[PageLoad]) -> str:
    """Raises ActionError, or PageError, in place of a `no` that may be wrong."""
    if rows_with(key, rows := page_text.rows_of(page)):
        return "yes\n"
    if doubts:
        raise PageError(doubts[0])
    if not rows and rows_with(key, [page_text.text_of(page).splitlines()]):
        raise ActionError(f"it shows {key!r}, but has no table. Use grep in place of --has-row")
    return "no\n"


def row_complaint(wanted: Sequence[str], found: Sequence[Sequence[str]]) -> str:
    """The model may read it, so it does not give away a value that is missing."""
    if len(found) != 1:
        return f"{len(found)} rows have the cell {wanted[0]!r}, and exactly one must."
    if any(found[0].count(cell) < wanted.count(cell) for cell in wanted):
        return f"the row of {wanted[0]!r} lacks a value. It has: {' | '.join(found[0])}"
    return ""


def text_of_content(content: RawAnswer, encoding: str | None) -> str:
    """Raises ActionError."""
    body = content.body
    if pdf_text.is_pdf(body):
        return pdf_text.text_of(body)
    if b"\0" in body and not (encoding or content.charset):
        raise ActionError(f"it is not text in utf-8. {_OTHER_CONTENT}")
    encoding = encoding or content.charset or "utf-8"
    try:
        text = body.decode(encoding).removeprefix("\ufeff")
    except (LookupError, ValueError):
        raise ActionError(f"it is not text in {encoding}. {_OTHER_CONTENT}") from None
    text = text.replace("\r\n", "\n")
    return text if text.endswith("\n") or not text else f"{text}\n"


async def run(options: PageOptions, pages: PrivatePages) -> PageAnswer:
    page = None
    try:
        async with asyncio.timeout(options.timeout), pages.new(options.ignore) as page:
            return await _read(options, page, await page.open(options.url, options.wait_for))
    except PageError as error:
        failed = error.page
    except (ActionError, DevToolsError) as error:
        failed = PageLoad(url=options.url, problem=str(error))
    except RecursionError:
        failed = PageLoad(url=options.url, problem="its elements are nested too deeply")
    except TimeoutError:
        why = page.waits_for if page else "the browser does not answer"
        failed = page.load if page and page.load.url else PageLoad(url=options.url)
        failed.problem = f"it did not finish within {options.timeout:g} s: {why}"
        failed.silent = bool(page) and failed.status is None
    return unread(_named(options.url, failed, "was not read"))


def unread(failed: PageLoad) -> PageAnswer:
    return PageAnswer(CANNOT_TELL, complaint=failed.problem or "", unread=failed)


async def _read(options: PageOptions, page: PrivatePage, found: PagePart | RawAnswer) -> PageAnswer:
    shown, answer = found if isinstance(found, PagePart) else None, PageAnswer()
    seen, requests = (options.url, page.load, shown), page.requests.latest()
    fault = None if options.any_page else page_verdict.sign_in_fault(*seen)
    if fault := fault or page_verdict.request_fault(page.load, requests):
        raise PageError(fault)
    doubts = [] if options.any_page else list(page_verdict.page_doubts(*seen))
    doubts += () if options.wait_for else page_verdict.placeholder_doubts(page.load, shown)
    all_doubts = (*doubts, *page_verdict.request_doubts(requests))
    answer.doubts = [_named(options.url, each, "may not show everything") for each in all_doubts]
    if page.load.status in NOT_THERE and options.has_row:
        raise ActionError(f"its server answered HTTP {page.load.status}")
    if page.load.status in NOT_THERE:
        answer.status = _NO_SUCH_PAGE
        address = page_verdict.plain_address(options.url)
        answer.complaint = f"{address} is not there: its server answered HTTP {page.load.status}."
    elif isinstance(found, RawAnswer):
        if options.row or options.has_row or options.tree:
            raise ActionError("it is no web page, so it has no rows and no tree")
        answer.text = await asyncio.to_thread(text_of_content, found, options.encoding)
    elif options.tree:
        tree = await page.tree()
        if tree.is_cut or tree.has_unread_frame:
            raise ActionError("its tree could not be read whole")
        lines = outline(tree.root, in_view=False, controls=False, depth=sys.maxsize).lines
        answer.text = "".join(f"{replace(line, is_whole=True).text()}\n" for line in lines)
    elif options.row:
        rows = rows_with(options.row[0], page_text.rows_of(found))
        if complaint := row_complaint(options.row, rows):
            answer.status, answer.complaint = _NO_SUCH_ROW, complaint
        else:
            answer.text = "\t".join(rows[0]) + "\n"
    elif options.has_row:
        answer.text = has_row(options.has_row[0], found, doubts)
    else:
        for box in list(page_signs.search_boxes(found, options.url)):
            box.text = ""  # Or `grep` would find there what the search did not.
        answer.text = page_text.text_of(found)
    return answer


def _named(url: str, load: PageLoad, what: str) -> PageLoad:
    problem = f"{page_verdict.plain_address(url)} {what}: {(load.problem or '').rstrip('.')}."
    return load.model_copy(update={"problem": problem})
