"""What an attempt has to send to its controller and has not yet seen stored.

Everything that leaves the pod as text passes through `ReportBuffer`, and has its secrets masked.
"""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import BaseModel, JsonValue

from agent_pod.agent.secrets import storable
from deskfleet import limits
from deskfleet.bounded_text import cut_to
from deskfleet.schema.pod_protocol import Call, Ending, ErrorKind, Report
from deskfleet.schema.record import (
    ActionRecord,
    ActionTarget,
    CollectedFile,
    Event,
    EventKind,
    Question,
    Step,
)
from deskfleet.schema.routine import HandOver

Record = TypeVar("Record", bound=BaseModel)

# The fields that hold free text. Names, states and digests must stay as they are, whatever the
# value of a secret happens to be.
_FREE_TEXT: dict[type[BaseModel], tuple[str, ...]] = {
    ActionRecord: ("input", "output", "target"),
    ActionTarget: ("label",),
    Call: ("message",),
    CollectedFile: ("path",),
    Ending: ("message", "answer", "output", "files"),
    Event: ("text",),
    HandOver: ("message",),
    Question: ("text", "action"),
    Step: ("text", "thinking", "actions"),
}
_LEAST_OUTPUT_CHARS = 1000
"""So that an error after many long reads is still there."""


class ReportBuffer:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._calls: dict[int, Call] = {}
        self._steps: dict[int, Step] = {}
        self._events: dict[int, Event] = {}
        self._event_count = 0
        self._errors: Counter[ErrorKind] = Counter()
        self._stored_errors: dict[ErrorKind, int] = {}
        self._hand_over: HandOver | None = None
        self._voided: dict[int, str] = {}
        self.acted = False
        """The controller has stored that this attempt acts."""

    def note_call(self, call: Call) -> None:
        self._calls[call.permit] = self.masked(call)

    def note_step(self, step: Step) -> None:
        sent = self._steps[step.index] = self.masked(step)
        left = limits.STEP_OUTPUT_CHARS
        for action in sent.actions:
            action.output = cut_to(max(left, _LEAST_OUTPUT_CHARS), action.output)
            left -= len(action.output)

    def note_event(self, kind: EventKind, text: str) -> None:
        event = Event(index=self._event_count, kind=kind, text=text, at=datetime.now(UTC))
        self._events[event.index] = self.masked(event)
        self._event_count += 1

    def note_hand_over(self, stop: HandOver) -> None:
        """It goes with the event that says so."""
        self._hand_over = self.masked(stop)

    def note_voided(self, question: int, why: str) -> None:
        self._voided[question] = self.masked_text(why)

    def note_error(self, kind: ErrorKind) -> None:
        self._errors[kind] += 1

    def report(self, *, acting: bool = False) -> Report | None:
        """All that is not known to be stored, or None. It stays here until `stored` is called."""
        acts = acting and not self.acted
        new_errors = dict(self._errors) != self._stored_errors
        if not (acts or new_errors or self._calls or self._steps or self._events or self._voided):
            return None
        return Report(
            acted=acts,
            calls=list(self._calls.values()),
            steps=list(self._steps.values()),
            events=list(self._events.values()),
            errors=dict(self._errors),
            hand_over=self._hand_over,
            voided=dict(self._voided),
        )

    def stored(self, report: Report | None) -> None:
        if report is None:
            return
        self.acted |= report.acted
        self._stored_errors = report.errors
        self._hand_over = None if report.hand_over else self._hand_over
        for question in report.voided:
            self._voided.pop(question, None)
        for call in report.calls:
            self._calls.pop(call.permit, None)
        for event in report.events:
            self._events.pop(event.index, None)
        for step in report.steps:
            # A newer state of the step may have been noted while this one was under way.
            if self._steps.get(step.index) is step:
                del self._steps[step.index]

    def masked(self, record: Record) -> Record:
        """A copy that is safe to send."""
        fields = _FREE_TEXT[type(record)]
        return record.model_copy(update={f: self._masked(getattr(record, f)) for f in fields})

    def masked_text(self, text: str) -> str:
        return storable(self._mask(text))

    def _masked(self, value: JsonValue | BaseModel) -> object:
        match value:
            case str():
                return self.masked_text(value)
            case BaseModel():
                return self.masked(value)
            case list():
                return [self._masked(item) for item in value]
            case dict():
                return {self.masked_text(key): self._masked(item) for key, item in value.items()}
            case bool() | None:
                return value
            case _:
                # A PIN can come back as a number.
                masked = self._mask(str(value))
                return value if masked == str(value) else masked
