"""Rules for the order of messages, and for pairing each tool call with its result."""

from dataclasses import dataclass

from deskfleet.standin.api_rules.errors import ApiError, require
from deskfleet.standin.api_rules.model_table import ModelRules
from deskfleet.standin.api_rules.parameters import Json, only_fields

_BLOCK_TYPES = {
    "user": ("text", "image", "tool_result"),
    "assistant": ("text", "thinking", "tool_use"),
    "system": ("text",),
}


@dataclass
class MergedMessage:
    """Consecutive messages of one role, which the API joins. Each block has its path."""

    role: str
    blocks: list[tuple[str, Json]]

    def of_type(self, kind: str) -> list[Json]:
        return [block for _, block in self.blocks if block["type"] == kind]


def as_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read_messages(messages: list[Json], rules: ModelRules) -> list[MergedMessage]:
    require(messages, "messages: at least one message is required")
    merged: list[MergedMessage] = []
    for index, message in enumerate(messages):
        path, role = f"messages.{index}", message["role"]
        only_fields(message, ("role", "content"), path)
        require(role in _BLOCK_TYPES, f"{path}.role: '{role}' is unknown")
        require(message["content"], f"{path}: all messages must have non-empty content")
        if role == "system":
            require(rules.takes_system_messages, f"{path}: this model takes no 'system' role")
            after_user = merged and merged[-1].role != "assistant"
            require(after_user, f"{path}: a system message must follow a user message")
        if not merged or merged[-1].role != role:
            merged.append(MergedMessage(role, []))
        for position, block in enumerate(as_blocks(message["content"])):
            where = f"{path}.content.{position}"
            if block["type"] not in _BLOCK_TYPES[role]:
                raise ApiError(
                    400, f"{where}: a {role} message cannot hold a '{block['type']}' block"
                )
            merged[-1].blocks.append((where, block))
    require(merged[0].role == "user", "messages: the first message must have the 'user' role")
    require(
        merged[-1].role != "assistant" or rules.takes_prefill,
        "This model does not support prefill: the conversation must end with a user message.",
    )
    _check_pairing(merged)
    return merged


def _check_pairing(messages: list[MergedMessage]) -> None:
    used: set[str] = set()
    waiting: dict[str, Json] = {}
    for message in messages:
        for path, block in message.blocks:
            if block["type"] == "tool_result":
                call = waiting.pop(block["tool_use_id"], None)
                _check_result(block, call, path)
            elif message.role != "assistant":
                _require_answered(waiting)
        _require_answered(waiting)
        for call in message.of_type("tool_use"):
            require(call["id"] not in used, "messages: `tool_use` ids must be unique")
            used.add(call["id"])
            waiting[call["id"]] = call
    _require_answered(waiting)


def _check_result(result: Json, call: Json | None, path: str) -> None:
    require(call, f"{path}: this `tool_result` has no `tool_use` block in the previous message")
    toolset = call and call.get("toolset_name")
    require(
        result.get("toolset_name") == toolset,
        f"{path}.toolset_name: must equal that of the `tool_use` block ({toolset})",
    )
    if result.get("is_error"):
        require(result.get("content"), f"{path}: content cannot be empty if `is_error` is true")
        require(
            all(part["type"] == "text" for part in as_blocks(result["content"])),
            f"{path}: all content must be type `text` if `is_error` is true",
        )


def _require_answered(waiting: dict[str, Json]) -> None:
    require(
        not waiting,
        "messages: `tool_use` ids were found without `tool_result` blocks immediately after: "
        + ", ".join(waiting),
    )
