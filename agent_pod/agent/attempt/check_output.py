"""The file in which a check finds the model's output, and may leave another. Pure decisions."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from agent_pod.agent.model.reply import read_json
from agent_pod.agent.output_rules import InvalidOutputError, check_output
from deskfleet.schema.pod_protocol import Ending


@dataclass(frozen=True)
class NewOutput:
    """It takes the place of both, since the model's answer would repeat its wrong output."""

    answer: str | None
    output: JsonValue = None


def output_text(ending: Ending, schema: dict[str, Any] | None) -> str:
    if schema is None:
        return ending.answer or ""
    return json.dumps(ending.output, ensure_ascii=False, separators=(",", ":"))


def read_new_output(text: str, schema: dict[str, Any] | None) -> NewOutput:
    """Raises InvalidOutputError."""
    answer = text.strip() or None
    try:
        output = read_json(text)
    except ValueError as error:
        if schema is None:
            return NewOutput(answer)
        raise InvalidOutputError(f"it is not JSON ({error}).") from None
    if schema is None:
        # A record's number, such as 1.10, must stay as it was written.
        return NewOutput(answer, output if isinstance(output, dict | list) else None)
    check_output(output, schema)
    return NewOutput(answer, output)
