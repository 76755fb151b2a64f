"""Reads a reply that calls no tool: does it say that the task is done, and is its output valid?

A model also stops to ask, as when the API's injection classifiers steer it to. So it is told to end
a finished task with a line of its own, and anything less is queried.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

from pydantic import JsonValue

from agent_pod.agent.model.reply import read_json
from agent_pod.agent.output_rules import InvalidOutputError, check_output
from agent_pod.agent.tools.hand_in import HandInTool, size_of
from deskfleet import limits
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


def read_output(answer: str, schema: dict[str, Any], pages: HandInTool | None = None) -> JsonValue:
    """Raises InvalidOutputError."""
    too_long = InvalidOutputError(f"it is longer than {limits.OUTPUT_BYTES:,} bytes.")
    if len(answer.encode(errors="replace")) > limits.OUTPUT_BYTES:
        raise too_long
    fenced = _FENCED.findall(answer)
    try:
        output = read_json(fenced[-1] if fenced else answer)
    except ValueError as error:
        raise InvalidOutputError(f"it is not JSON ({error}).") from None
    if pages and size_of(output := pages.merged(output)) > limits.OUTPUT_BYTES:
        raise too_long
    check_output(output, schema)
    return output
