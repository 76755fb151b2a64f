"""A task's secrets: put in for `{{secret:NAME}}`, and masked in what comes back."""

import base64
import copy
import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, Self
from urllib.parse import quote, quote_plus, unquote

from deskfleet.errors import DeskfleetError
from deskfleet.schema.json_values import texts_in
from deskfleet.schema.secret_names import PLACEHOLDER, SENT_CODES, TOTP, placeholder
from deskfleet.schema.task import Task
from deskfleet.shell_quoting import QuotingError, with_variables
from deskfleet.totp import read_seed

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
_LIKE_A_SEED = re.compile("OTP|SEED|2FA|MFA", re.IGNORECASE)
_UNKNOWN_CODE = "0"
"""For planning a call. Its code is fetched only as it is about to be used."""
_GROUPING = r"[-./()\s]"
_GAP = rf"(?:{_GROUPING}|\+|%2[089f]|\\n){{0,3}}"
"""Between two characters of a value that a page has regrouped, also in an address or in quotes."""


class SecretRefusedError(DeskfleetError, ValueError):
    """The placeholder cannot be filled: the task has no such secret, or it may not stand there."""


class _Masks:
    """Every value that must not be shown. An attempt gets more as it signs in."""

    def __init__(self) -> None:
        self.values: list[tuple[str, str]] = []
        self.names: dict[str, str] = {}
        """By each form of a value."""
        self._pattern: re.Pattern[str] | None = None

    def add(self, name: str, value: str) -> None:
        self.values.append((name, value))
        self.names |= dict.fromkeys(_forms(value), name)
        self._pattern = None

    def apply(self, text: str) -> str:
        def masked(found: re.Match[str]) -> str:
            name = self.names.get(found[0])
            name = name or (found.lastgroup and self.values[int(found.lastgroup[1:])][0])
            return placeholder(name) if name else found[0]

        self._pattern = self._pattern or self._any_form()
        return self._pattern.sub(masked, text)

    def _any_form(self) -> re.Pattern[str]:
        patterns = [(len(form), re.escape(form)) for form in self.names]
        patterns += [
            (len(value), f"(?P<s{at}>{_partly_encoded(value)})")
            for at, (_, value) in enumerate(self.values)
            if value.strip() and len(value) <= _LONGEST_IN_ADDRESS
        ]
        longest_first = [pattern for _, pattern in sorted(patterns, reverse=True)]
        # Placeholders match too, and stay as they are, so that masking twice does no harm.
        kept = {re.escape(placeholder(name)) for name, _ in self.values}
        return re.compile("|".join([*kept, *longest_first]))


class Secrets:
    def __init__(self, values: Mapping[str, str], task: Task | None = None) -> None:
        self._values = dict(values)
        self._masks = _Masks()
        self._codes: dict[str, str] = {}
        """The latest of each."""
        self._takes_sent_codes = bool(task and task.account)
        self.seeds = _seeds_among(values, task) if task else set()
        """Only their codes enter the desktop."""
        self._by_name_only = (
            set(task.needed_secrets) - set(task.commands_secrets) if task else set()
        )
        self._respellings: dict[str, re.Pattern[str]] = {}
        """Of those that have been typed."""
        for name, value in values.items():
            self._masks.add(name, value)
            if value.startswith("otpauth:") or name in self.seeds:
                with suppress(ValueError):
                    seed = read_seed(value).secret
                    self.also_mask(name, {seed.upper(), seed.lower()})

    @property
    def names(self) -> set[str]:
        """All that are masked."""
        return {name for name, _ in self._masks.values}

    @property
    def variables(self) -> dict[str, str]:
        """Those that a command may get."""
        withheld = self.seeds | self._by_name_only
        return {name: value for name, value in self._values.items() if name not in withheld}

    def only(self, names: Iterable[str]) -> Self:
        """It still masks them all, and fills in only these."""
        narrowed = copy.copy(self)
        narrowed._values = {name: self._values[name] for name in names if name in self._values}
        narrowed._respellings = {}
        return narrowed

    def also_mask(self, name: str, values: Iterable[str]) -> None:
        for value in values:
            self._masks.add(name, value)

    def note_code(self, name: str, code: str) -> None:
        self._codes[name] = code
        self._masks.add(name, code)
        self.seeds |= {name.removeprefix(TOTP)} & self._values.keys()

    def mask(self, text: str) -> str:
        return self._without_stumps(self._masks.apply(text)) if self._masks.names else text

    def note_typed(self, names: Iterable[str]) -> None:
        for name in names:
            letters = re.sub(_GROUPING, "", self.value(name))
            if _SHORTEST_PART <= len(letters) <= _LONGEST_IN_ADDRESS:
                respelt = _GAP.join(map(re.escape, letters))
                self._respellings[name] = re.compile(f"({PLACEHOLDER.pattern})|(?i:{respelt})")

    def mask_shown(self, text: str) -> str:
        """For a page's words: it may show what was typed in another case, spacing or grouping."""
        text = self.mask(text)
        for name, respelt in sorted(self._respellings.items(), key=lambda e: -len(e[1].pattern)):
            text = respelt.sub(partial(_masked_as, name), text)
        return text

    def value(self, name: str) -> str:
        """Raises SecretRefusedError."""
        secret = name.removeprefix(TOTP)
        if name in SENT_CODES and not self._takes_sent_codes:
            raise SecretRefusedError(f"{placeholder(name)} needs a task with an `account`.")
        if name not in SENT_CODES and secret not in self._values:
            raise SecretRefusedError(f"This task was not given the secret {secret}.")
        if name in self.seeds:
            code = placeholder(TOTP + name)
            raise SecretRefusedError(f"The secret {name} is a seed. For its code, write {code}.")
        return self._values[name] if name in self._values else self._codes.get(name, _UNKNOWN_CODE)

    def pieces(self, text: str) -> list[tuple[str, str | None]]:
        """Text to type, with each secret's value apart and named. Raises SecretRefusedError."""
        parts = enumerate(PLACEHOLDER.split(text))
        return [(self.value(part), part) if at % 2 else (part, None) for at, part in parts if part]

    def login_from_url(self, part: str) -> str:
        """A user or password. What is written out is percent-decoded, and a secret is not."""
        return "".join(text if name else unquote(text) for text, name in self.pieces(part))

    def lines_of(self, names: Iterable[str]) -> list[str]:
        """The values as a screen would show them."""
        lines = (line.strip() for name in names for line in self.value(name).splitlines())
        return list(filter(None, lines))

    def held_by(self, content: bytes) -> str | None:
        """The name of a secret that a file holds, if it is too long to be there by chance."""
        values = ((name, value.encode()) for name, value in self._masks.values)
        return next(
            (n for n, raw in values if len(raw) >= _SHORTEST_IN_FILE and raw in content), None
        )

    def for_shell(self, command: str) -> tuple[str, dict[str, str]]:
        """The command with a variable for each placeholder, and the values of those variables.

        A value never becomes part of the command, so no quote or `$` in it can run as code.
        """
        parts = PLACEHOLDER.split(command)
        pieces, names = parts[::2], parts[1::2]
        variables = [_VARIABLE_PREFIX + name.replace(":", "__") for name in names]
        values = dict(zip(variables, map(self.value, names), strict=True))
        try:
            return with_variables(pieces, variables), values
        except QuotingError as error:
            raise SecretRefusedError(f"A secret cannot go in this command: {error}.") from None

    def named_in(self, value: Any) -> set[str]:
        """The secrets whose placeholders a JSON value holds. Raises SecretRefusedError."""
        names = {name for text in texts_in(value) for name in PLACEHOLDER.findall(text)}
        for name in names:
            self.value(name)
        return names

    def _without_stumps(self, text: str) -> str:
        """A cut through a value leaves a part that no form matches, so the cut is widened."""
        parts = _CUT.split(text, maxsplit=_MAX_CUTS)
        for at in range(1, len(parts), 2):
            before, after = parts[at - 1], parts[at + 1]
            parts[at - 1] = before[: len(before) - _overlap([before], self._masks.names)]
            parts[at + 1] = after[_overlap(self._masks.names, [after]) :]
        return "".join(parts)


def _seeds_among(values: Mapping[str, str], task: Task) -> set[str]:
    """A password may be Base32 too, so a seed is one that the task or its name calls so."""
    texts = (task.instruction, task.system, task.setup, task.launch, task.check, task.already_done)
    later = (task.read_back.instruction if task.read_back else None, task.teardown)
    written = PLACEHOLDER.findall("\n".join(filter(None, (*texts, *later))))
    seeds = {name for name in values if TOTP + name in written}
    for name, value in values.items() if task.account else ():
        if value.startswith("otpauth:") or _LIKE_A_SEED.search(name):
            with suppress(ValueError):
                read_seed(value)
                seeds.add(name)
    return seeds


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


def storable(text: str) -> str:
    """JSON cannot carry half a surrogate pair, nor PostgreSQL a NUL."""
    return text.encode(errors="replace").decode().replace("\0", "?")
