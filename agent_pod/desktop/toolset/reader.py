"""The three reads of a page: its tree, the matches for a query, and its text."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError
from agent_pod.desktop.browser.page_tree.nodes import PageTree
from agent_pod.desktop.browser.page_tree.outline import TEXT_CHARS, Line, outline
from agent_pod.desktop.browser.page_tree.prose import prose
from agent_pod.desktop.browser.page_tree.search import ranked, words_of
from agent_pod.desktop.browser.page_tree.secret_marks import cut_between_words, unmarked
from agent_pod.desktop.browser.page_tree.walking import Walk, WalkLimits
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.screenshot_redaction import Redaction
from agent_pod.desktop.toolset.refs import Refs, answering
from agent_pod.desktop_protocol.browser_interface import READ_CHARS, TreeQuery
from agent_pod.desktop_protocol.interface import ActionError

_MATCHES = 20
_QUERY_CHARS = 300
_NOTES_CHARS = 500
_TRIES = 3
_CUT = "The page is too long, so this is cut. Use find, or read one part by its ref."


class Reader:
    def __init__(self, browser: Browser, redaction: Redaction, refs: Refs) -> None:
        self._browser = browser
        self._redaction = redaction
        self._refs = refs

    async def read(self, tab: Tab, query: TreeQuery) -> str:
        # A part that is asked for by its reference is wanted wherever it lies.
        in_view = query.filter != "all" and not query.ref
        controls = query.filter == "interactive"
        scope = WalkLimits(chars=query.max_chars, longest=TEXT_CHARS, wants_all=not in_view)
        tree = await self.tree(tab, scope, query.ref)
        found = outline(tree.root, in_view=in_view, controls=controls, depth=query.depth)
        if 0 < found.out_of_view <= query.most_beyond:
            found = outline(tree.root, in_view=False, controls=controls, depth=query.depth)
        if query.ref and found.lines:
            found.lines[0] = replace(found.lines[0], is_whole=True)
        lines = self._written(tab, found.lines, query.max_chars - _NOTES_CHARS)
        notes = _notes_on(tree)
        if tree.is_cut or len(lines) < len(found.lines):
            notes.append(_CUT)
        if tree.skipped:
            notes.append(
                f"Cut to the viewport: over {tree.skipped:,} more rows are outside it."
                " Use find to reach one, or scroll."
            )
        elif found.out_of_view:
            notes.append(
                f"{found.out_of_view:,} more outside the viewport: use filter all, or find."
            )
        if found.too_deep:
            notes.append(
                f"{found.too_deep:,} more below depth {query.depth}: raise it, or give a ref."
            )
        if not lines and not notes:
            notes.append("No controls are shown." if controls else "Nothing is shown.")
        return _with_notes(lines, notes)

    async def find(self, tab: Tab, query: str) -> str:
        if not (words := words_of(query := query[:_QUERY_CHARS])):
            raise ActionError('Say in words what to find, such as "Save button".')
        tree = await self.tree(tab, WalkLimits(words=words, longest=TEXT_CHARS))
        matches = ranked(tree.root, query)
        lines = [Line(node, shows_row=True) for node in matches[:_MATCHES]]
        notes = _notes_on(tree)
        if not matches:
            notes.append("No match. Try the words that the page shows, or read_page.")
        if len(matches) > _MATCHES:
            notes.append(f"More match than these {_MATCHES}. Add words to narrow the query.")
        if tree.is_cut:
            notes.append("The page is too long, so its end was not searched.")
        return _with_notes(self._written(tab, lines, READ_CHARS - _NOTES_CHARS), notes)

    async def text(self, tab: Tab) -> str:
        # More than is given, because the main content may come late.
        scope = WalkLimits(chars=READ_CHARS * 5 // 4, wants_all=True, wants_elements=False)
        tree = await self.tree(tab, scope)
        whole = unmarked(prose(tree.root), self._redaction.texts)
        text = cut_between_words(whole, READ_CHARS - _NOTES_CHARS, self._redaction.texts)
        notes = _notes_on(replace(tree, has_modal=False))
        if any(node.role == "canvas" for node in tree.root.walk()):
            notes.append("The page has a canvas. Only a screenshot shows what is in it.")
        if tree.is_cut or text != whole:
            notes.append(_CUT)
        if not text and not notes:
            notes.append("The page shows no text.")
        return _with_notes([text] if text else [], notes)

    async def tree(self, tab: Tab, scope: WalkLimits, ref: str | None = None) -> PageTree:
        dom, scope = self._browser.dom, replace(scope, secrets=self._redaction.texts)
        for attempt in range(_TRIES):
            await asyncio.sleep(0.2 * attempt)
            walk = Walk(self._browser.tabs.devtools, dom, scope)
            try:
                async with answering(tab):
                    if ref:
                        async with self._refs.element(tab, ref, placed=False) as found:
                            return await walk.of(found.node, found.address)
                    async with dom.document(tab, placed=False) as document:
                        return await walk.of(document)
            except DevToolsError as error:
                problem = error  # Most often, the page was replaced meanwhile.
        raise ActionError(
            f"The page could not be read: {problem}. Try again, or take a screenshot."
        )

    def _written(self, tab: Tab, lines: Iterable[Line], room: int) -> list[str]:
        """As many whole lines as there is room for."""
        written = []
        for line in lines:
            ref = self._refs.name_of(tab, line.node.element) if line.node.element else ""
            text = unmarked(line.text(ref), self._redaction.texts)
            if (room := room - len(text) - 1) < 0:
                break
            written.append(text)
        return written


def _notes_on(tree: PageTree) -> list[str]:
    notes = {
        "A modal dialog is open. What lies behind it is left out.": tree.has_modal,
        "A PDF is shown. Only a screenshot shows what is in it.": tree.is_pdf,
        "A frame could not be read. Try again, or take a screenshot.": tree.has_unread_frame,
    }
    return [note for note, holds in notes.items() if holds]


def _with_notes(lines: list[str], notes: list[str]) -> str:
    return "\n".join([*lines, *(f"[{note}]" for note in notes)])
