"""Viewing and editing text files, in every version of Claude's text editor tool."""

from agent_pod.agent.tools.base import Definition, Json, Operation, Tool, ToolCall, ToolResult
from agent_pod.desktop_protocol.interface import Edit
from deskfleet.schema.json_values import texts_in

_TOKENS = 1000
_OLDER_VERSIONS = ("text_editor_20241022", "text_editor_20250124")


class EditorTool(Tool):
    name = "editor"

    def definition(self) -> Definition:
        version = self.context.model.editor_tool
        name = "str_replace_editor" if version in _OLDER_VERSIONS else "str_replace_based_edit_tool"
        return Definition({"type": version, "name": name}, _TOKENS)

    def read_call(self, given: Json) -> ToolCall:
        return ToolCall(self.name, str(given.get("command", "")), given)

    def plan(self, call: ToolCall) -> list[Operation]:
        edit = call.parse(Edit, command=call.name)

        async def run() -> ToolResult:
            return ToolResult(await self.context.desktop.edit(edit))

        if edit.command == "view":
            return [Operation(run, changes=False, only_looks=True)]
        return [Operation(run, changes=True, texts=list(texts_in(call.input)))]


TOOL = EditorTool
