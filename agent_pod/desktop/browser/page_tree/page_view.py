"""A tree as a routine sees it: controls that can be told apart, lines, headings and alerts."""

import re
from collections import Counter

from agent_pod.desktop.browser.page_tree.nodes import ElementKey, PageTree, TreeNode
from agent_pod.desktop.browser.page_tree.prose import prose, text_in
from deskfleet.schema.lesson import PageControl, PageView

_DIALOGS = ("dialog", "alertdialog")
_CHOSEN = ("option", "link", "menuitem", "button")
_LINE_CHARS = 500


def controls_in(tree: PageTree) -> dict[ElementKey, PageControl]:
    """Those that can be used, in the page's order."""
    controls: dict[ElementKey, PageControl] = {}
    lists = (node for node in tree.root.walk() if node.role == "listbox")
    in_lists = {each for node in lists for each in node.walk() if each.role in _CHOSEN}
    for node in tree.root.walk():
        if node.details and node.element and not node.is_inert:
            control = PageControl(role=node.role, name=_folded(node.name), **node.details)
            if node in in_lists:
                # Whatever its tag, it is chosen by its own name.
                control.role, control.row, control.is_listed = "option", [], False
            controls.setdefault(node.element, control)
    seen: Counter[str] = Counter()
    fields = [each for each in controls.values() if each.value is not None]
    for each in fields:
        # A framework numbers ids anew each time.
        own_id = "" if re.search(r"\d", each.id) else each.id
        each.key = f"{each.role} {each.source or own_id or each.name}"
        seen[each.key] += each.kind != "radio" or each.is_listed
        each.key += f" #{seen[each.key]}" * (seen[each.key] > 1)
    radios = [each for each in fields if each.kind == "radio" and not each.is_listed]
    chosen = {each.key: each.name for each in radios if each.value == "true"}
    for each in radios:
        each.value = chosen.get(each.key, "")
    return controls


def view_of(tree: PageTree) -> PageView:
    """Without its address and controls."""
    nodes = [node for node in tree.root.walk() if not node.is_inert]
    dialogs = [node for node in nodes if node.role in _DIALOGS]
    modal = dialogs[-1:] if tree.has_modal else []
    notices = (n for n in nodes if n.role == "alert" or (n in dialogs and n not in modal))
    invalid = (f"{node.label} is invalid" for node in nodes if "invalid" in node.states)
    headings = [_folded(node.name) for node in nodes if node.role == "heading"]
    is_unread = tree.is_cut or tree.has_unread_frame or tree.is_pdf
    return PageView(
        dialog=(_title(modal[0]) if modal else "") if tree.has_modal else None,
        lines=[line[:_LINE_CHARS] for line in prose(tree.root).splitlines() if line],
        headings=[*filter(None, headings)],
        alerts=[*filter(None, (_folded(text_in(node)) for node in notices)), *invalid],
        unread="the page is too long, or a part of it cannot be read" if is_unread else "",
    )


def _title(dialog: TreeNode) -> str:
    return _folded(dialog.name or text_in(dialog).partition("\n")[0])


def _folded(text: str) -> str:
    return " ".join(text.split())[:_LINE_CHARS]
