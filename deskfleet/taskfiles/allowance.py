"""Bounds what reading a file may cost by the file's own size, whatever it claims to hold.

Compression, aliases, merged cells, defaults and templates all let a few bytes stand for many. Each
reader counts what it is about to make against one `Allowance`, and so stops before it is made.
"""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from deskfleet import limits
from deskfleet.schema.task import TypedCell
from deskfleet.taskfiles.validation import TaskFileError

_OVER_TWO_BYTES = re.compile("[\U00010000-\U0010ffff]")


class TooMuchError(TaskFileError):
    """The file stands for more than may be read at once."""


@dataclass(frozen=True)
class Limit:
    """An amount that grows with the file."""

    least: int
    per_byte: float
    most: int = 2**63

    def for_file(self, size: int) -> int:
        return min(max(self.least, int(self.per_byte * size)), self.most)


@dataclass(frozen=True)
class Limits:
    tasks: Limit = Limit(50_000, 1 / 5)
    values: Limit = Limit(1_000_000, 4)
    text_bytes: Limit = Limit(64 * limits.MIB, 200)
    advice: str = "split the file, or repeat less in each task"


# Some short values are slow to check, such as a pattern or a schema that differs in each row. No
# count foresees them all, so time is the last resort. Ordinary files take a fraction of it.
_LEAST_CPU_S = 3
_SMALL_FILE_BYTES = 100_000
_CPU_S_PER_FURTHER_BYTE = 40e-6

# The time is looked at between tasks, so no one task may take long.
_PATTERN_CHARS = 30_000
_SCHEMA_VALUES = 2000
_WIDE_RANGES = 100
# Python compiles a range such as [a-\uffff] one character at a time.
_WIDE_RANGE = re.compile(r"-(?:\\?[^\x00-\xff]|\\[uUN])")


class Allowance:
    def __init__(self, file_bytes: int, bounds: Limits | None = None) -> None:
        self._file_bytes = file_bytes
        self._bounds = bounds = bounds or Limits()
        self._most_tasks = bounds.tasks.for_file(file_bytes)
        self._most_values = bounds.values.for_file(file_bytes)
        self._most_text = bounds.text_bytes.for_file(file_bytes)
        further = max(0, file_bytes - _SMALL_FILE_BYTES)
        self._most_cpu_s = _LEAST_CPU_S + further * _CPU_S_PER_FURTHER_BYTE
        self._began = time.thread_time()
        self._tasks = self._values = self._text = 0

    def fresh(self) -> "Allowance":
        """The same amounts again, for a step whose product is counted once more later.

        The time goes on counting.
        """
        again = Allowance(self._file_bytes, self._bounds)
        again._began = self._began
        return again

    def spend(self, cause: str, *, values: int = 0, text: int = 0) -> None:
        """`cause` begins the refusal, as in "row 7: the tasks so far come to"."""
        self._values += values
        self._text += text
        if self._values > self._most_values:
            raise self._refusal(f"{cause} more than {self._most_values:,} values")
        self.require_room(cause, text=0)
        if time.thread_time() - self._began > self._most_cpu_s:
            raise self._refusal(f"{cause} more than {self._most_cpu_s:,.0f} s of work")

    def require_room(self, cause: str, *, text: int) -> None:
        """Refuses what `spend` would, and spends nothing."""
        if self._text + text > self._most_text:
            raise self._refusal(f"{cause} more than {self._most_text // limits.MIB:,} MiB of text")

    def spend_on_task(self, place: str, fields: Mapping[str, object]) -> None:
        cause = f"{place}: the tasks so far come to"
        self._tasks += 1
        if self._tasks > self._most_tasks:
            raise self._refusal(f"{place}: there are more than {self._most_tasks:,} tasks")
        values, texts = values_and_texts(fields, place)
        self.require_room(cause, text=sum(map(len, texts)))
        self.spend(cause, values=values, text=_stored_bytes(texts))
        _refuse_slow_checks(place, fields.get("approve_when"), fields.get("output_schema"))

    def _refusal(self, problem: str) -> TooMuchError:
        return TooMuchError(
            f"{problem}, the limit for a file of {self._file_bytes:,} bytes; {self._bounds.advice}"
        )


def values_and_texts(fields: object, place: str) -> tuple[int, list[str]]:
    """How many values one task has, and its strings, keys included."""
    values, texts = [fields], []
    for value in values:
        if isinstance(value, str):
            texts.append(value)
            continue
        if isinstance(value, dict):
            texts += [key for key in value if isinstance(key, str)]
            values += value.values()
        elif isinstance(value, TypedCell):
            values += value.type, value.value, value.format
        elif isinstance(value, list):
            values += value
        if len(values) > limits.VALUES_PER_TASK:
            raise TooMuchError(f"{place}: it holds more than {limits.VALUES_PER_TASK:,} values")
    return len(values), texts


def _refuse_slow_checks(place: str, patterns: object, schema: object) -> None:
    if not (patterns or schema):
        return
    _, texts = values_and_texts(patterns, place)
    if sum(map(len, texts)) > _PATTERN_CHARS:
        raise TooMuchError(f"{place}: approve_when: is over {_PATTERN_CHARS:,} characters in all")
    values, in_schema = values_and_texts(schema, place)
    if values > _SCHEMA_VALUES:
        raise TooMuchError(f"{place}: output_schema: holds more than {_SCHEMA_VALUES:,} values")
    texts += in_schema
    if sum(len(_WIDE_RANGE.findall(text)) for text in texts if "[" in text) > _WIDE_RANGES:
        raise TooMuchError(
            f"{place}: its patterns have more than {_WIDE_RANGES} ranges of non-Latin characters"
        )


def _stored_bytes(texts: list[str]) -> int:
    """About the memory that they take as one JSON string, whose widest character widens all."""
    characters, beyond_ascii, width = 0, 0, 1
    for text in texts:
        characters += len(text if text.isprintable() else json.dumps(text, ensure_ascii=False))
        if not text.isascii():
            beyond_ascii += len(text.encode(errors="replace")) - len(text)
            width = max(width, 4 if _OVER_TWO_BYTES.search(text) else 2)
    return characters * width + beyond_ascii
