"""The model's way to end a task that it cannot do."""

from agent_pod.agent.tools.base import (
    Definition,
    InvalidCallError,
    Json,
    Operation,
    Tool,
    ToolCall,
    ToolResult,
)
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.result import Reason

_DESCRIPTION = "End the task as failed, because it cannot be done or can be done only in part."
_REASON = "What is in the way and what was already changed, for the task's owner."
_OUTCOME = """\
If the application turned the task down in one of these ways, its code. Leave it out for any other \
obstacle."""


class GiveUpTool(Tool):
    name = "give_up"

    def definition(self) -> Definition:
        fields: Json = {"reason": {"type": "string", "description": _REASON}}
        if outcomes := self.context.task.outcomes:
            listed = "\n".join([_OUTCOME, *(f"{code}: {text}" for code, text in outcomes.items())])
            fields["outcome"] = {"type": "string", "enum": list(outcomes), "description": listed}
        return Definition.custom(
            self.name, _DESCRIPTION, {"properties": fields, "required": ["reason"]}
        )

    def allows_secrets(self, call: ToolCall) -> bool:
        return True  # Nothing fills them in: the owner reads the placeholder.

    def plan(self, call: ToolCall) -> list[Operation]:
        why = str(call.input.get("reason") or "").strip()
        outcome = self._outcome(call)
        what = f"The application turned it down ({outcome})" if outcome else "The model gave up"
        message = f"{what}: {why}" if why else f"{what}."
        ending = Ending(reason=Reason.GAVE_UP, message=message, answer=why or None, outcome=outcome)

        async def run() -> ToolResult:
            return ToolResult(ending=ending)

        return [Operation(run, changes=False)]

    def _outcome(self, call: ToolCall) -> str | None:
        code, known = str(call.given().get("outcome", "")).strip(), self.context.task.outcomes
        if code and code not in known:
            advice = f"Give one of {', '.join(known)}, or leave" if known else "Leave"
            raise InvalidCallError(f"This task has no outcome {code!r}. {advice} it out.")
        return code or None


TOOL = GiveUpTool
