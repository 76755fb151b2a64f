"""What outlives a conversation: the model's notes, and a log of the steps that they leave out."""

import json
from collections import deque

from agent_pod.agent.loop import prompts
from deskfleet.schema.record import ActionRecord, Step

_LOG_CHARS = 24_000
_STEPS_BESIDE_NOTES = 3
_REMARK_CHARS = 400
_INPUT_CHARS = 300
_OUTPUT_CHARS = 200
_ACTIONS_CHARS = 4000
_UNSEEN_CHARS = 40_000


class WorkNotes:
    def __init__(self) -> None:
        self._notes = ""
        self._log: deque[str] = deque()
        self._log_chars = 0
        self._unseen = ""
        """The last step's long outputs in full, while the model has yet to reply to them."""

    def add_step(self, step: Step) -> None:
        # Between actions, current models put what they have noticed in their thinking.
        remark = _clip(step.text or step.thinking, _REMARK_CHARS)
        actions = "".join(f"\n  {_describe(action)}" for action in step.actions)
        self._add(f"Step {step.index}: {remark}{_clip(actions, _ACTIONS_CHARS)}")
        long = [action for action in step.actions if len(action.output) > _OUTPUT_CHARS]
        self._unseen = _clip("\n".join(f"{a.name}:\n{a.output}" for a in long), _UNSEEN_CHARS)

    def add_message(self, text: str) -> None:
        """Something that the model was told and has yet to act on."""
        self._add(f"You were told: {_clip(text, _ACTIONS_CHARS)}")

    def replace_notes(self, notes: str) -> None:
        self._notes, self._unseen = notes, ""
        while len(self._log) > _STEPS_BESIDE_NOTES:
            self._drop_oldest()

    def text(self, handed_in: str) -> str:
        return prompts.work_so_far(self._notes, "\n".join(self._log), self._unseen, handed_in)

    def _add(self, entry: str) -> None:
        self._log.append(entry)
        self._log_chars += len(entry)
        while self._log_chars > _LOG_CHARS:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._log_chars -= len(self._log.popleft())


def _describe(action: ActionRecord) -> str:
    arguments = _clip(json.dumps(action.input, ensure_ascii=False), _INPUT_CHARS)
    output = f": {_clip(action.output, _OUTPUT_CHARS)!r}" if action.output else ""
    if action.target and action.target.label:
        arguments += f" on {action.target.label}"
    return f"{action.name} {arguments} {action.state}{output}"


def _clip(text: str, chars: int) -> str:
    """Both ends are kept: output and remarks tend to finish with what matters."""
    return text if len(text) <= chars else f"{text[: chars // 2]}[...]{text[-chars // 2 :]}"
