"""The model's way to end a task that it cannot do."""

from agent_pod.agent.tools.base import Definition, Operation, Tool, ToolCall, ToolResult
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.result import Reason

_DESCRIPTION = "End the task as failed, because it cannot be done or can be done only in part."
_REASON = "What is in the way and what was already changed, for the task's owner."


class GiveUpTool(Tool):
    name = "give_up"

    def definition(self) -> Definition:
        fields = {"reason": {"type": "string", "description": _REASON}}
        return Definition.custom(
            self.name, _DESCRIPTION, {"properties": fields, "required": ["reason"]}
        )

    def allows_secrets(self, call: ToolCall) -> bool:
        return True  # Nothing fills them in: the owner reads the placeholder.

    def plan(self, call: ToolCall) -> list[Operation]:
        why = str(call.input.get("reason") or "").strip()
        message = f"The model gave up: {why}" if why else "The model gave up."

        async def run() -> ToolResult:
            return ToolResult(
                ending=Ending(reason=Reason.GAVE_UP, message=message, answer=why or None)
            )

        return [Operation(run, changes=False)]


TOOL = GiveUpTool
