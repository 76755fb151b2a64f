"""Reads a reply that calls no tool: does it say that the task is done, and is its output valid?

A model also stops to ask, as when the API's injection classifiers steer it to. So it is told to end
a finished task with a line of its own, and anything less is queried.
"""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from pydantic import JsonValue

from agent_pod.agent.model.reply import read_json
from deskfleet import limits
from deskfleet.errors import DeskfleetError
from deskfleet.schema.result import DONE_LINE

_DONE = re.compile(rf"[\s*_`]*{re.escape(DONE_LINE)}[\s*_`.]*\Z", re.IGNORECASE)
_TAIL_CHARS = 300
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')
# A model can write the line from habit, and still be waiting for permission.
_ASKS_PERMISSION = re.compile(
    r"\b((should|shall|may) I|(want|like) me to (proceed|continue|go ahead)"
    r"|please (confirm|approve)|(that|if|whether) I (should|may)"
    r"|(need|for|awaiting) your (approval|confirmation|permission|go-ahead))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FinalAnswer:
    answer: str
    says_done: bool
    asks_permission: bool

    @classmethod
    def read(cls, text: str) -> Self:
        tail, marked = _DONE.subn("", text[-_TAIL_CHARS:])
        answer = (text[:-_TAIL_CHARS] + tail).strip()
        ending = _QUOTED.sub("", answer)[-_TAIL_CHARS:]
        return cls(answer, bool(marked), bool(_ASKS_PERMISSION.search(ending)))

    def reports_success(self, queried: "FinalAnswer | None", *, checked: bool) -> bool:
        """Asked whether it is done, a model may also say so by standing by its answer."""
        stands_by = queried is not None and queried.answer == self.answer
        implied = bool(self.answer) and (stands_by or (checked and not self.answer.endswith("?")))
        return (self.says_done or implied) and not self.asks_permission


_FENCED = re.compile(r"^```\w*[ \t]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_PROBLEMS_TOLD = 5
_PROBLEM_CHARS = 300


class InvalidOutputError(DeskfleetError):
    """The text says what is wrong, to the model or to a person."""


def read_output(answer: str, schema: dict[str, Any]) -> JsonValue:
    if len(answer.encode(errors="replace")) > limits.OUTPUT_BYTES:
        raise InvalidOutputError(f"it is longer than {limits.OUTPUT_BYTES} bytes.")
    fenced = _FENCED.findall(answer)
    try:
        output = read_json(fenced[-1] if fenced else answer)
    except ValueError as error:
        raise InvalidOutputError(f"it is not JSON ({error}).") from None
    if problems := _problems(output, schema):
        raise InvalidOutputError("; ".join(problems))
    return output


def _problems(output: JsonValue, schema: dict[str, Any]) -> list[str]:
    # Imported late: every task starts a new process, and most have no schema.
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With a registry of our own, however empty, the validator fetches nothing.
    validator = validator_for(schema, default=Draft202012Validator)(
        schema, registry=Registry(), format_checker=FormatChecker()
    )
    try:
        errors = list(islice(validator.iter_errors(output), _PROBLEMS_TOLD))
    except (Unresolvable, RecursionError):
        return ["the schema has a reference that leads nowhere, or only to itself"]
    return [f"{error.json_path}: {_ends(error.message)}" for error in errors]


def _ends(message: str) -> str:
    """A message quotes the whole value first, and says what is wrong with it last."""
    half = _PROBLEM_CHARS // 2
    return message if len(message) <= _PROBLEM_CHARS else f"{message[:half]}...{message[-half:]}"
