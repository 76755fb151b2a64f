"""Which nodes of a tree a query in plain words means. Pure decisions.

Each word of the query counts by how rare it is on the page, and by where a node has it: in its
name, in what else it says, or around it. A word such as "button" asks for a role.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import zip_longest

from agent_pod.desktop.browser.page_tree.nodes import TreeNode
from agent_pod.desktop.browser.page_tree.outline import condensed

_TYPED = "textbox searchbox combobox spinbutton"
_ROLES = {
    word: set(roles.split())
    for words, roles in {
        "button btn": "button",
        "link hyperlink anchor": "link",
        "field input": f"{_TYPED} listbox slider file checkbox radio",
        "box bar": f"{_TYPED} checkbox",
        "textbox textarea editor": _TYPED,
        "search searchbox": "searchbox",
        "dropdown select combobox combo picker selector listbox": "combobox listbox",
        "checkbox tick tickbox check toggle switch": "checkbox switch menuitemcheckbox",
        "radio": "radio menuitemradio",
        "option choice": "option radio",
        "menu menuitem": "menu menubar menuitem navigation",
        "item entry": "menuitem option treeitem row",
        "upload file attachment": "file",
        "heading header headline": "heading",
        "image picture photo logo img": "img",
        "icon": "img button link",
        "row record line": "row",
        "table grid": "table grid treegrid",
        "dialog modal popup": "dialog alertdialog",
        "error alert warning message notification": "alert status",
        "navigation nav": "navigation",
        "frame iframe": "frame",
        "canvas chart": "canvas",
        "text": f"text {_TYPED}",
        **{role: role for role in ("tab", "slider", "form")},
    }.items()
    for word in words.split()
}
_SYNONYMS = [
    set(group.split())
    for group in (
        "login signin logon",
        "logout signout logoff",
        "signup register",
        "delete remove trash bin",
        "edit change modify pencil",
        "add new create plus",
        "save submit apply",
        "search find filter lookup",
        "close dismiss cancel",
        "next continue forward",
        "previous prev back",
        "setting preference gear cog",
        "phone telephone tel mobile",
        "postcode zip postal",
        "username user login",
        "quantity qty",
        "cart basket",
        "surname lastname",
    )
]
_FILLER = re.compile("an?|the|of|for|to|in|on|at|with|and|or|that|this|is|its|all|any|by|from")
_JOINED = re.compile(
    r"\b(log|sign|e|user|check|drop|last)[ -](in|on|out|off|up|mail|name|box|down)\b"
)
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|\d+|[^\W\d_{_UNSPACED}]+")
_IN_NAME, _IN_DETAILS, _IN_ROW, _IN_SECTION = 1.0, 0.7, 0.6, 0.3
_LEAST_SHARE = 0.6
"""Of the best score. A node with less is no match."""
_LEAST_COVERED = 0.34
_EXCERPT_CHARS = 300
_LISTED = re.compile(r"[,;] | (?:and|or) (?=the )|(?<=button|.field|..link|...box) (?:and|or) ")
_MOST_PARTS = 8


@dataclass
class _Candidate:
    node: TreeNode
    name: list[str]
    words: dict[str, float]
    """Each with the weight of the best place that has it."""


def words_of(text: str) -> list[str]:
    """In lower case, without accents."""
    letters = unicodedata.normalize("NFKD", text)
    plain = "".join(each for each in letters if not unicodedata.category(each).startswith("M"))
    return _WORD.findall(plain.lower())


def _terms(text: str) -> list[str]:
    words = _JOINED.sub(r"\1\2", " ".join(words_of(text))).split()
    return [re.sub(r"(?<=[a-z]{2}[^s\d])s$|(?<=x|(?<=s)s)es$", "", word) for word in words]


def ranked(root: TreeNode, query: str) -> list[TreeNode]:
    """The matches, best first. Each has its `row` if that tells it from others."""
    candidates = list(_candidates(condensed(root), "", []))
    # A query may list several things. A comma may also be part of a name, so the whole is first.
    parts = _LISTED.split(query, _MOST_PARTS)
    whole = _matches(candidates, query)
    lists = [whole, *(_matches(candidates, part) for part in parts if len(parts) > 1)]
    in_turn = (match for rank in zip_longest(*lists) for match in rank if match)
    found: dict[TreeNode, TreeNode] = {}
    for node, shown in in_turn:
        found.setdefault(node, shown)
    return list(found.values())


def _matches(candidates: list[_Candidate], query: str) -> list[tuple[TreeNode, TreeNode]]:
    """Each as it is, and as it is shown."""
    phrase = _terms(query)
    asked = list(dict.fromkeys([word for word in phrase if not _FILLER.fullmatch(word)] or phrase))
    counts = Counter(word for each in candidates for word in each.words)
    spellings = {word: _spellings(word, counts) for word in asked}
    rarity = {
        word: math.log(2 + len(candidates) / max(sum(counts[s] for s in spellings[word]), 1))
        for word in asked
    }
    subject = [word for word in asked if word not in _ROLES]
    kinds = [word for word in asked if word in _ROLES]
    total = sum(rarity[word] for word in subject)

    def score(each: _Candidate) -> float:
        node = each.node
        has = {
            word: max((each.words.get(s, 0) * w for s, w in spellings[word].items()), default=0)
            for word in asked
        }
        fits = any(node.role in _ROLES[word] for word in kinds)
        named = sum(has[word] >= _IN_DETAILS for word in kinds) / max(len(kinds), 1)
        covered = sum(rarity[word] for word in subject if has[word]) / total if total else 1
        is_meant = fits or any(each.words.get(s, 0) > _IN_ROW for w in asked for s in spellings[w])
        if covered < _LEAST_COVERED or not is_meant or not (subject or fits or named):
            return 0
        said = sum(rarity[word] * has[word] for word in subject) / total if total else 0
        own = [word for word in each.name if not _FILLER.fullmatch(word)] or each.name
        precision = sum(any(w in s for s in spellings.values()) for w in own) / max(len(own), 1)
        is_phrase = len(each.name) > 1 and f" {' '.join(each.name)} " in f" {' '.join(phrase)} "
        holds_phrase = len(phrase) > 1 and f" {' '.join(phrase)} " in f" {' '.join(each.name)} "
        bonus = 0.3 * (each.name == phrase) + 0.15 * (is_phrase or holds_phrase)
        kind = 0.5 * fits + 0.4 * named + 0.15 * node.is_control + 0.01 * node.in_view
        return covered**2 * (0.5 * bool(subject) + said + 0.3 * precision + bonus + kind)

    labels = Counter(each.node.label for each in candidates)
    meant = {spelling for found in spellings.values() for spelling in found}

    def shown(each: _Candidate) -> TreeNode:
        node = each.node
        needs_row = labels[node.label] > 1 or any(each.words.get(w) == _IN_ROW for w in meant)
        name = _excerpt(node.name, meant) if node.role == "text" else node.name
        return replace(node, name=name, row=node.row if needs_row else "")

    scored = sorted(((score(each), each) for each in candidates), key=lambda pair: -pair[0])
    least = _LEAST_SHARE * scored[0][0] if scored else 0
    return [(each.node, shown(each)) for points, each in scored if points and points >= least]


def _excerpt(text: str, meant: set[str]) -> str:
    """Of a long text, the sentence that holds the most of the words."""
    if len(text) <= _EXCERPT_CHARS:
        return text
    return max(re.split(r"(?<=[.!?])\s|\n", text), key=lambda s: len(meant & set(_terms(s))))


def _spellings(word: str, known: Counter[str]) -> dict[str, float]:
    """The page's words that may stand for it, and how well. A number stands only for itself."""
    found = {other: 0.75 for group in _SYNONYMS if word in group for other in group}
    if len(word) > 3 and word.isalpha():
        near = [other for other in known if other[:2] == word[:2]]
        found |= {o: 0.7 for o in near if len(o) > 3 and (o.startswith(word) or word.startswith(o))}
        if word not in known:
            found |= dict.fromkeys(get_close_matches(word, near, cutoff=0.8), 0.7)
    return {other: weight for other, weight in (found | {word: 1}).items() if other in known}


def _candidates(nodes: list[TreeNode], row: str, section: list[str]) -> Iterator[_Candidate]:
    heading: list[str] = []
    for node in nodes:
        name, near = _terms(node.name), "" if node.role == "row" else row or node.row
        hints = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", node.hints)
        details = " ".join([node.value, node.placeholder, hints, *node.options, *node.states])
        places = (
            (section + heading, _IN_SECTION),
            (_terms(near), _IN_ROW),
            (_terms(details), _IN_DETAILS),
            (name, _IN_NAME),
        )
        words = {word: weight for found, weight in places for word in found}
        yield _Candidate(replace(node, row=near), name, words)
        if node.role == "row":
            yield from _candidates(node.children, node.name, section + heading)
        else:
            yield from _candidates(node.children, row, [*section, *heading, *name, node.role])
        heading = name if node.role == "heading" else heading
