"""The model's own request for an approval or an answer. Approving it lifts no other guard."""

from pydantic import BaseModel, Field

from agent_pod.agent.tools.base import Definition, Operation, Tool, ToolCall, ToolResult
from deskfleet import limits

_DESCRIPTION = """\
Ask a person to approve what you are about to do, or to answer a question. They see your text and \
the screen. The call returns when they have decided."""
_TEXT = "Exactly what you will do, with amounts and recipients, or your question."
_QUESTION = "True if you need an answer rather than an approval."


class _AskInput(BaseModel):
    text: str = Field(min_length=1, max_length=limits.TEXT_CHARS)
    question: bool = False


class AskTool(Tool):
    name = "ask"

    def definition(self) -> Definition:
        fields = {
            "text": {"type": "string", "description": _TEXT},
            "question": {"type": "boolean", "description": _QUESTION},
        }
        schema = {"properties": fields, "required": ["text"], "additionalProperties": False}
        return Definition.custom(self.name, _DESCRIPTION, schema)

    def allows_secrets(self, call: ToolCall) -> bool:
        return True  # Nothing fills them in: the person reads the placeholder.

    def plan(self, call: ToolCall) -> list[Operation]:
        given = call.parse(_AskInput)

        async def run() -> ToolResult:
            return ToolResult(await self.context.ask_person(given.text, given.question))

        return [Operation(run, changes=False)]


TOOL = AskTool
