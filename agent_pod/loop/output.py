"""Reads a final answer as JSON, and holds it to the task's `output_schema`."""

import re
from itertools import islice
from typing import Any

from pydantic import JsonValue

from agent_pod.loop.reply import read_json
from deskfleet import limits

_FENCED = re.compile(r"^```\w*[ \t]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_PROBLEMS_TOLD = 5
_PROBLEM_CHARS = 300


class InvalidOutputError(Exception):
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
