"""Parses YAML and JSON without losing anything: no key is overwritten and no text is retyped.

YAML would read the id `007` as 7 and `no` as false. Here every YAML scalar stays as it was written,
and the task's own field types decide what is a number. Only `output_schema` is typed, as JSON is.

The parsers explain common mistakes in typed or pasted text badly, so an error carries a hint.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from deskfleet import limits
from deskfleet.schema.json_values import is_deeper
from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.validation import TaskFileError

_NULLS = ("", "~", "null", "Null", "NULL")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TOO_DEEP = f"nested more than {limits.NESTING_DEPTH} deep"
# Python has these for host names, and they take quadratic time.
_NOT_FOR_FILES = ("punycode", "idna", "undefined")
_COMMENT_START_CHARS = 40
_HINT_CHARS = 200
_FENCE = "delete the ``` lines around the text"
_NO_BREAK_SPACE = re.compile(r"^\s*\xa0|^[\s-]*[\w-]*:\xa0|^\s*-\xa0")
_HASH = re.compile(r"[ \t]+(#\S+)")


def decode(data: bytes, encoding: str) -> str:
    try:
        if codecs.lookup(encoding).name in _NOT_FOR_FILES:
            raise LookupError
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise TaskFileError(f"{encoding!r} is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TaskFileError(
            f"line {line} is not {encoding} text; save the file as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    return text


def parse_documents(data: bytes, file_name: str) -> list[Any]:
    """Of a file in UTF-8, which is JSON if its name says so, and otherwise YAML."""
    text, is_json = decode(data, "utf-8"), file_name.lower().endswith(".json")
    return [parse_json(text)] if is_json else parse_yaml(text, Allowance(len(data)))


def parse_json(text: str, first_line: int = 1) -> Any:
    if not text.strip():
        raise TaskFileError("is empty")
    try:
        value = json.loads(text, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        problem = _json_hint(text, error.pos) or error.msg
        raise TaskFileError(f"line {line}, column {error.colno}: not JSON: {problem}") from None
    except RecursionError:
        raise TaskFileError(_TOO_DEEP) from None
    except ValueError as error:
        raise TaskFileError(f"line {first_line} or later: {error}") from None
    if is_deeper(value, limits.NESTING_DEPTH):
        raise TaskFileError(_TOO_DEEP)
    return value


def parse_json_lines(text: str) -> Iterator[tuple[int, Any]]:
    # Not splitlines, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            yield number, parse_json(line, number)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice in one object")
        mapping[key] = value
    return mapping


def parse_yaml(text: str, allowance: Allowance) -> list[Any]:
    """The file's documents that are not empty."""
    lines = _yaml_lines(text)
    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        builder = _YamlBuilder(events, lines, allowance.fresh())
        documents = [builder.value(event) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.MarkedYAMLError as error:
        problem = str(error.problem)
        if error.problem_mark and (hint := _yaml_hint(lines, error.problem_mark.line, problem)):
            problem += f"; {hint}"
        raise _error_at(error.problem_mark, f"not YAML: {problem}") from None
    except yaml.YAMLError as error:
        raise TaskFileError(f"not YAML: {str(error).splitlines()[0]}") from None
    if any(is_deeper(document, limits.NESTING_DEPTH) for document in documents):
        raise TaskFileError(_TOO_DEEP)
    return [document for document in documents if document is not None]


def _error_at(mark: Any, problem: str) -> TaskFileError:
    return TaskFileError(f"{_place(mark)}: {problem}")


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"


class _YamlBuilder:
    def __init__(
        self, events: Iterator[yaml.Event], lines: list[str], allowance: Allowance
    ) -> None:
        self._events = events
        self._lines = lines
        self._anchors: dict[str | None, tuple[Any, int, int]] = {}
        """Each one's value, and how many values and characters that holds."""
        self._allowance = allowance
        self._values = self._characters = 0

    def value(self, event: Any, depth: int = 0, typed: bool = False) -> Any:
        if depth > limits.NESTING_DEPTH:
            raise _error_at(event.start_mark, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        values_before, characters_before = self._values, self._characters
        self._values += 1
        if event.tag:
            # A %TAG line lets a short tag stand for a long one.
            self._allowance.spend(f"{_place(event.start_mark)}: tags repeat", text=len(event.tag))
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._refuse_accidental_comment(event)
            self._characters += len(event.value)
            value = _scalar(event, typed)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1, typed) for item in self._children()]
        else:
            value = self._mapping(event, depth + 1, typed)
        if event.anchor:
            size = self._values - values_before, self._characters - characters_before
            self._anchors[event.anchor] = value, *size
        return value

    def _refuse_accidental_comment(self, event: Any) -> None:
        if event.style or not event.value:
            return
        end = event.end_mark
        rest = self._lines[end.line][end.column : end.column + _COMMENT_START_CHARS]
        if word := _lost_to_comment(event.value, rest):
            raise _error_at(
                end,
                f"YAML would drop {word!r} and what follows, as a comment; "
                "put the text in quotes, or a space after the # of a comment",
            )

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, event: yaml.AliasEvent) -> Any:
        if event.anchor not in self._anchors:
            raise _error_at(
                event.start_mark, f"*{event.anchor} names no anchor; put the text in quotes"
            )
        value, values, characters = self._anchors[event.anchor]
        self._values += values
        self._characters += characters
        cause = f"{_place(event.start_mark)}: aliases repeat"
        self._allowance.spend(cause, values=values, text=characters)
        return value

    def _mapping(self, start: yaml.MappingStartEvent, depth: int, typed: bool) -> Any:
        own: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise _error_at(
                    key.start_mark, "a key must be text; put text with braces in quotes"
                )
            if key.value in own:
                raise _error_at(key.start_mark, f"the key {key.value!r} is given twice")
            self._characters += len(key.value)
            inside_schema = typed or key.value == "output_schema"
            own[key.value] = self.value(next(self._events), depth, inside_schema)
        if start.flow_style and not typed and list(own.values()) == [None]:
            # `start_url: {link}` is a mapping to YAML, and a placeholder to its author.
            return f"{{{next(iter(own))}}}"
        bases = own.pop("<<", [])
        merged: dict[str, Any] = {}
        for base in reversed(bases) if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise _error_at(start.start_mark, "<< takes a mapping or a list of them")
            merged |= base
        return merged | own


def _scalar(event: yaml.ScalarEvent, typed: bool) -> Any:
    if event.tag and event.tag != "!" and not event.tag.startswith("tag:yaml.org,2002:"):
        raise _error_at(event.start_mark, f"text that starts with {event.tag} must be in quotes")
    if event.tag == "!":
        # YAML would drop the mark, and so turn `check: ! grep error log` into its opposite.
        raise _error_at(event.start_mark, "text that starts with ! must be in quotes")
    if event.style or event.tag:
        return event.value
    if event.value in _NULLS:
        return None
    if typed and _JSON_SCALAR.fullmatch(event.value.lower()):
        try:
            return json.loads(event.value.lower())
        except ValueError:
            raise _error_at(event.start_mark, "the number has too many digits") from None
    return event.value


def _yaml_lines(text: str) -> list[str]:
    """Split as YAML counts them."""
    return re.split("\r\n|[\r\n\x85\u2028\u2029]", text)


def _yaml_hint(lines: list[str], at: int, problem: str) -> str | None:
    """How to fix the text, given the index of the line at which the parser stopped."""
    lines = [line[:_HINT_CHARS] for line in lines[: at + 1]]
    line = lines[at] if at < len(lines) else ""
    if line.lstrip().startswith("```"):
        return _FENCE
    if line.lstrip(" ").startswith("\t"):
        return "indent with spaces, not tabs"
    # The parser takes such a line for the start of a long text, and stops only further on.
    for number in reversed(range(len(lines))):
        if _NO_BREAK_SPACE.search(lines[number]):
            return f"line {number + 1} has a no-break space; type a plain space in its place"
    if problem.startswith("mapping values are not allowed"):
        return "put text that holds ': ' in quotes, or fix the indentation"
    if "escape" in problem or "hexdecimal" in problem or "hexadecimal" in problem:
        return "put text that holds a backslash in single quotes"
    if re.match(r"""[\s-]*[\w-]+:\s+["'{\[]""", line):
        return "put the whole of a text that starts with a quote or a bracket in quotes"
    return None


def _lost_to_comment(value: str, rest_of_line: str) -> str | None:
    """The word that YAML drops from `Pay invoice #12` or `Post it in #sales`."""
    found = _HASH.match(rest_of_line)
    return found[1] if found and (" " in value or found[1][1].isdigit()) else None


def _json_hint(text: str, position: int) -> str | None:
    before, after = text[:position].rstrip(), text[position:].lstrip()
    if after.startswith("```"):
        return _FENCE
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; delete it, or use YAML"
    if before.endswith(",") and after.startswith(("]", "}")):
        return f"delete the comma before {after[0]}"
    if text.strip() in ("[", "{"):
        return "a .jsonl file has one whole task a line; if this is one document, name it .json"
    if before.endswith("}") and after.startswith("{") and not before.lstrip().startswith("["):
        return "for one task a line, name the file .jsonl"
    return None
