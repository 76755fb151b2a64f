"""The built-in tools. Each is the `TOOL` of the module of its name in this package."""

from importlib import import_module

from agent_pod.agent.output_rules import lists_in
from agent_pod.agent.tools.base import Tool
from deskfleet.schema.task import BUILT_IN_TOOLS, Task

_TOOLS: dict[str, type[Tool]] = {
    name: import_module(f"{__package__}.{name}").TOOL
    for name in (*BUILT_IN_TOOLS, "give_up", "ask", "hand_in")
}


def tools_of(task: Task) -> list[type[Tool]]:
    """In a fixed order, so that the tasks of a batch share a cached prefix."""
    offered = {*task.tools, "give_up", *(["ask"] if task.approval != "never" else [])}
    if lists_in(task.output_schema):
        offered.add("hand_in")
    return [tool for name, tool in _TOOLS.items() if name in offered]
