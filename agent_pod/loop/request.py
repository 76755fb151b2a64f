"""The part of a request that stays the same for a whole task, in the shape its model takes.

It is ordered from the most widely shared to the least, with a cache breakpoint after each part:
the tools and our prompt, then what a batch adds, then the task. The fourth and last breakpoint is
the API's automatic one, which follows the end of the history without our touching it.
"""

import json
from dataclasses import dataclass

from agent_pod.loop import wording
from agent_pod.loop.blocks import Block, Json, Weight, encode, picture, texts, weigh
from agent_pod.loop.ports import Briefing, CustomTool, Toolbox, ToolCall
from deskfleet.models import ModelSpec
from deskfleet.schema.task import Task

GIVE_UP = CustomTool(
    name="give_up",
    description=wording.GIVE_UP,
    input_schema={
        "type": "object",
        "properties": {"reason": {"type": "string", "description": wording.GIVE_UP_REASON}},
        "required": ["reason"],
    },
)

_EDITOR_NAME = "str_replace_based_edit_tool"
# The least allowed, so that it seldom has to give way to a lowered `max_tokens`.
_THINKING_BUDGET = 1024
_EXAMPLE_BYTES = 500_000
# Text that the API adds to a prompt, rounded up from its documented sizes.
_TOOL_USE_TOKENS = 700
_BASH_TOKENS = 400
_EDITOR_TOKENS = 1000


@dataclass(frozen=True)
class Preamble:
    model: ModelSpec
    headers: dict[str, str]
    effort: str | None
    tools_and_system: bytes
    """As the members of a JSON object."""
    opening: list[Block]
    """How each conversation's first message starts: the examples and the instruction."""
    weight: Weight
    """Of all the above."""

    def body(self, messages: bytes | bytearray, max_tokens: int) -> bytes:
        """A whole request. `messages` is JSON already, without the brackets around it."""
        settings: Json = {
            "model": self.model.name,
            "max_tokens": max_tokens,
            "stream": True,
            "cache_control": {"type": "ephemeral"},
        }
        if thinking := _thinking(self.model, max_tokens):
            settings["thinking"] = thinking
        if self.effort:
            settings["output_config"] = {"effort": self.effort}
        start = encode(settings).removesuffix(b"}")
        return b"".join([start, b",", self.tools_and_system, b',"messages":[', messages, b"]}"])


def make_preamble(task: Task, model: ModelSpec, briefing: Briefing, toolbox: Toolbox) -> Preamble:
    """Raises OSError if an example is not a picture. Call in a thread."""
    tools = _built_in_tools(task, model, briefing.picture)
    tools += [_custom_tool(tool) for tool in (GIVE_UP, *toolbox.custom_tools)]

    ours = texts(wording.system_prompt(task, briefing.picture), toolbox.guidance)
    batch = texts(wording.output_rule(task), task.system)
    examples = texts(wording.EXAMPLES) if briefing.examples else []
    for example in briefing.examples:
        examples += [*texts(example.note), picture(example.content, model, _EXAMPLE_BYTES)]
    # Pictures are not allowed in `system`, so the batch's part can end in the first message.
    system = _cached(ours) + (batch if examples else _cached(batch))
    opening = _cached(examples) + _cached(texts(task.instruction))

    fixed = {"tools": [tool.wire for tool in tools], "system": [block.wire for block in system]}
    beta = model.computer_beta if "computer" in task.tools else None
    return Preamble(
        model=model,
        headers={"anthropic-beta": beta} if beta else {},
        effort=task.effort or model.default_effort,
        tools_and_system=encode(fixed)[1:-1],
        opening=opening,
        weight=weigh([*tools, *system, *opening]) + Weight.of_tokens(_TOOL_USE_TOKENS),
    )


def read_call(use: Json) -> ToolCall:
    """A `tool_use` block in the toolbox's words, whichever version of a tool it came through."""
    name, arguments = use["name"], dict(use["input"])
    if use.get("toolset_name"):
        return ToolCall(use["toolset_name"], name, arguments)
    if name == "computer":
        return ToolCall("computer", str(arguments.pop("action", "")), arguments)
    if name == _EDITOR_NAME:
        return ToolCall("editor", str(arguments.get("command", "")), arguments)
    return ToolCall(name, name, arguments)


def _cached(blocks: list[Block]) -> list[Block]:
    return [*blocks[:-1], blocks[-1].cached()] if blocks else []


def _thinking(model: ModelSpec, max_tokens: int) -> Json | None:
    if model.thinking == "adaptive":
        return {"type": "adaptive", "display": "summarized"}
    if model.thinking == "enabled" and max_tokens > _THINKING_BUDGET:
        return {"type": "enabled", "budget_tokens": _THINKING_BUDGET, "display": "summarized"}
    return None


def _built_in_tools(task: Task, model: ModelSpec, size: tuple[int, int]) -> list[Block]:
    computer: Json = {"type": model.computer_tool}
    if not model.has_toolset:
        computer |= {"name": "computer", "display_width_px": size[0], "display_height_px": size[1]}
    if model.computer_tool == "computer_20251124":
        computer["enable_zoom"] = True
    offered = {
        "computer": (computer, model.computer_tool_tokens),
        "bash": ({"type": model.bash_tool, "name": "bash"}, _BASH_TOKENS),
        "editor": ({"type": model.editor_tool, "name": _EDITOR_NAME}, _EDITOR_TOKENS),
    }
    return [
        Block(wire, Weight.of_tokens(tokens))
        for name, (wire, tokens) in offered.items()
        if name in task.tools
    ]


def _custom_tool(tool: CustomTool) -> Block:
    wire = {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
    return Block(wire, Weight.of_text(json.dumps(wire)))
