"""Whether a reply that calls no tool says that the task is done.

A model also stops to ask, as when the API's injection classifiers steer it to. So it is told to end
a finished task with a line of its own, and anything less is queried.
"""

import re
from dataclasses import dataclass
from typing import Self

from deskfleet.schema.result import DONE_LINE

_DONE = re.compile(rf"[\s*_`]*{re.escape(DONE_LINE)}[\s*_`.]*\Z", re.IGNORECASE)
_TAIL_CHARS = 300
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')
# A model can write the line from habit, and still be waiting for leave.
_ASKS_LEAVE = re.compile(
    r"\b((should|shall|may) I|(want|like) me to (proceed|continue|go ahead)"
    r"|please (confirm|approve)|(that|if|whether) I (should|may)"
    r"|(need|for|awaiting) your (approval|confirmation|permission|go-ahead))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Conclusion:
    answer: str
    says_done: bool
    asks_leave: bool

    @classmethod
    def read(cls, text: str) -> Self:
        tail, marked = _DONE.subn("", text[-_TAIL_CHARS:])
        answer = (text[:-_TAIL_CHARS] + tail).strip()
        ending = _QUOTED.sub("", answer)[-_TAIL_CHARS:]
        return cls(answer, bool(marked), bool(_ASKS_LEAVE.search(ending)))

    def reports_success(self, queried: "Conclusion | None", *, checked: bool) -> bool:
        """Asked whether it is done, a model may also say so by standing by its answer."""
        stands_by = queried is not None and queried.answer == self.answer
        implied = bool(self.answer) and (stands_by or (checked and not self.answer.endswith("?")))
        return (self.says_done or implied) and not self.asks_leave
