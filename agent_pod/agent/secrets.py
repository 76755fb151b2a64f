"""A task's secrets: put in for `{{secret:NAME}}`, and masked in what comes back."""

import base64
import copy
import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, Self
from urllib.parse import quote, quote_plus

from deskfleet.errors import DeskfleetError
from deskfleet.schema.json_values import texts_in
from deskfleet.shell_quoting import QuotingError, with_variables

PLACEHOLDER = re.compile(r"\{\{\s*secret\s*:\s*([^{}\s]{1,100})\s*\}\}")
_VARIABLE_PREFIX = "DESKFLEET_SECRET_"
_SHORTEST_PART = 6
"""A shorter piece of a value, or of its encoding, would match text that only looks like it."""
_SHORTEST_IN_FILE = 10
_LONGEST_IN_ADDRESS = 500
_CUT = re.compile(r"(\n?\[\.\.\. [\d,]+ (?:more characters\]|bytes of output left out \.\.\.\]\n))")
"""How the shell, the editor and MCP tools mark where they left something out."""
_MAX_CUTS = 100
"""One read of a page's console can have 50."""
_SHORTEST_STUMP = 3
_GROUPING = r"[-./()\s]"
_GAP = rf"(?:{_GROUPING}|\+|%2[089f]|\\n){{0,3}}"
"""Between two characters of a value that a page has regrouped, also in an address or in quotes."""


class SecretRefusedError(DeskfleetError, ValueError):
    """The placeholder cannot be filled: the task has no such secret, or it may not stand there."""


class Secrets:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)
        self.names = frozenset(values)
        self._names = {form: name for name, value in values.items() for form in _forms(value)}
        patterns = [(len(form), re.escape(form)) for form in self._names]
        self._groups = {f"s{at}": name for at, name in enumerate(values) if values[name].strip()}
        patterns += [
            (len(values[name]), f"(?P<{group}>{_partly_encoded(values[name])})")
            for group, name in self._groups.items()
            if len(values[name]) <= _LONGEST_IN_ADDRESS
        ]
        longest_first = [pattern for _, pattern in sorted(patterns, reverse=True)]
        # Placeholders match too, and stay as they are, so that masking twice does no harm.
        kept = [re.escape(placeholder(name)) for name in values]
        self._any_form = re.compile("|".join(kept + longest_first))
        self._respellings: dict[str, re.Pattern[str]] = {}
        """Of those that have been typed."""

    def only(self, names: Iterable[str]) -> Self:
        """It still masks them all, and fills in only these."""
        narrowed = copy.copy(self)
        narrowed._values = {name: self._values[name] for name in names if name in self._values}
        narrowed._respellings = {}
        narrowed.names = frozenset(narrowed._values)
        return narrowed

    def mask(self, text: str) -> str:
        def masked(found: re.Match[str]) -> str:
            name = self._names.get(found[0]) or self._groups.get(found.lastgroup or "")
            return placeholder(name) if name else found[0]

        return self._without_stumps(self._any_form.sub(masked, text)) if self._names else text

    def note_typed(self, names: Iterable[str]) -> None:
        for name in names:
            letters = re.sub(_GROUPING, "", self._value(name))
            if _SHORTEST_PART <= len(letters) <= _LONGEST_IN_ADDRESS:
                respelt = _GAP.join(map(re.escape, letters))
                self._respellings[name] = re.compile(f"({PLACEHOLDER.pattern})|(?i:{respelt})")

    def mask_shown(self, text: str) -> str:
        """For a page's words: it may show what was typed in another case, spacing or grouping."""
        text = self.mask(text)
        for name in sorted(self._respellings, key=lambda each: -len(self._values[each])):
            text = self._respellings[name].sub(partial(_masked_as, name), text)
        return text

    def pieces(self, text: str) -> list[tuple[str, str | None]]:
        """Text to type, with each secret's value apart and named. Raises SecretRefusedError."""
        parts = enumerate(PLACEHOLDER.split(text))
        return [(self._value(part), part) if at % 2 else (part, None) for at, part in parts if part]

    def lines_of(self, names: Iterable[str]) -> list[str]:
        """The values as a screen would show them."""
        lines = (line.strip() for name in names for line in self._value(name).splitlines())
        return list(filter(None, lines))

    def held_by(self, content: bytes) -> str | None:
        """The name of a secret that a file holds, if it is too long to be there by chance."""
        values = ((name, value.encode()) for name, value in self._values.items())
        return next(
            (n for n, raw in values if len(raw) >= _SHORTEST_IN_FILE and raw in content), None
        )

    def for_shell(self, command: str) -> tuple[str, dict[str, str]]:
        """The command with a variable for each placeholder, and the values of those variables.

        A value never becomes part of the command, so no quote or `$` in it can run as code.
        """
        parts = PLACEHOLDER.split(command)
        pieces, names = parts[::2], parts[1::2]
        values = {_VARIABLE_PREFIX + name: self._value(name) for name in names}
        try:
            return with_variables(pieces, [_VARIABLE_PREFIX + name for name in names]), values
        except QuotingError as error:
            raise SecretRefusedError(f"A secret cannot go in this command: {error}.") from None

    def named_in(self, value: Any) -> set[str]:
        """The secrets whose placeholders a JSON value holds. Raises SecretRefusedError."""
        names = {name for text in texts_in(value) for name in PLACEHOLDER.findall(text)}
        for name in names:
            self._value(name)
        return names

    def _without_stumps(self, text: str) -> str:
        """A cut through a value leaves a part that no form matches, so the cut is widened."""
        parts = _CUT.split(text, maxsplit=_MAX_CUTS)
        for at in range(1, len(parts), 2):
            before, after = parts[at - 1], parts[at + 1]
            parts[at - 1] = before[: len(before) - _overlap([before], self._names)]
            parts[at + 1] = after[_overlap(self._names, [after]) :]
        return "".join(parts)

    def _value(self, name: str) -> str:
        if name not in self._values:
            raise SecretRefusedError(f"This task was not given the secret {name}.")
        return self._values[name]


def placeholder(name: str) -> str:
    return f"{{{{secret:{name}}}}}"


def _masked_as(name: str, found: re.Match[str]) -> str:
    """A placeholder stays as it is."""
    return found[1] or placeholder(name)


def _overlap(firsts: Iterable[str], seconds: Iterable[str]) -> int:
    """The size of the longest end of a first text that is also the start of a second."""
    sizes = (
        size
        for first, second in product(firsts, seconds)
        for size in range(_SHORTEST_STUMP, min(len(first), len(second)) + 1)
        if first[-size] == second[0] and first.endswith(second[:size])
    )
    return max(sizes, default=0)


def _forms(value: str) -> set[str]:
    """The value as programs commonly print it."""
    raw = value.encode()
    escaped = {quote(value), quote(value, safe=""), quote_plus(value), quote(value, safe="!*'()")}
    escaped.add(quote_plus(value, safe="*").replace("~", "%7E"))  # As browsers send a form.
    whole = {
        value,
        *escaped,
        *(re.sub("%..", lambda code: code[0].lower(), form) for form in escaped),
        html.escape(value),
        html.escape(value, quote=False),
        html.escape(value).replace("&#x27;", "&#39;"),
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        shlex.quote(value).removeprefix("'").removesuffix("'"),
        value.replace("'", "'\\''"),  # As bash traces a command.
    }
    parts = {raw.hex(), raw.hex().upper(), *_base64_cores(raw), *map(str.strip, value.splitlines())}
    return {form for form in whole if form.strip()} | {
        part for part in parts if len(part) >= _SHORTEST_PART
    }


def _partly_encoded(value: str) -> str:
    """A pattern. A browser encodes only some characters, and others in each part of an address."""

    def either(character: str) -> str:
        code = "".join(f"%{byte:02x}" for byte in character.encode())
        plain = "[ +]" if character == " " else re.escape(character)
        return f"(?:(?i:{code})|{plain})"

    return "".join(c if c.isascii() and c.isalnum() else either(c) for c in value)


def _base64_cores(raw: bytes) -> Iterator[str]:
    """The characters that the value alone decides, at each of its three possible alignments."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        for lead, shared in enumerate((0, 2, 3)):
            yield encode(bytes(lead) + raw).decode()[shared : (lead + len(raw)) * 4 // 3]
