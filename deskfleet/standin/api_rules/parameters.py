"""Rules for a request's parameters: everything but its messages."""

import json
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator

from deskfleet.standin.api_rules.errors import ApiError, require
from deskfleet.standin.api_rules.model_table import BROWSER_TOOLSET, TOOLSET, ModelRules

Json = dict[str, Any]


class _Tool(NamedTuple):
    fields: set[str]
    tokens: int
    name: str | None = None
    beta: str | None = None


_STREAMING_BETA = "fine-grained-tool-streaming-2025-05-14"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_FIELDS = (
    {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream", "thinking"}
    | {"output_config", "cache_control", "metadata", "stop_sequences", "service_tier"}
    | {"inference_geo"}
)
_NOT_SIMULATED = {"context_management", "compaction", "thread", "fallbacks", "mcp_servers"}
_ANY_TOOL = {"type", "name", "cache_control", "allowed_callers", "defer_loading", "strict"}
_CUSTOM = _ANY_TOOL | {"description", "input_schema", "input_examples", "eager_input_streaming"}
_COMPUTER = _ANY_TOOL | {"display_width_px", "display_height_px", "display_number"}
_WITH_ZOOM = _COMPUTER | {"enable_zoom"}
_EDITOR = _ANY_TOOL | {"max_characters"}
_ANY_TOOLSET = {"type", "configs", "cache_control", "allowed_callers"}
_TOOLS = {
    TOOLSET: _Tool(_ANY_TOOLSET, 4520, "computer"),
    BROWSER_TOOLSET: _Tool(_ANY_TOOLSET, 0, "browser"),
    "computer_20251124": _Tool(_WITH_ZOOM, 1200, "computer", "computer-use-2025-11-24"),
    "computer_20250124": _Tool(_COMPUTER, 1200, "computer", "computer-use-2025-01-24"),
    "bash_20250124": _Tool(_ANY_TOOL, 245, "bash"),
    "text_editor_20250728": _Tool(_EDITOR, 700, "str_replace_based_edit_tool"),
    "custom": _Tool(_CUSTOM, 0),
}
_PROPERTY_KEY = "^[a-zA-Z0-9_.-]{1,64}$"
_ZOOM_TOKENS = 410
_OPTIONAL_MEMBER_TOKENS = 220
"""A quarter of what the four cost together."""
TAB_MEMBERS = frozenset({"new_tab", "list_tabs", "switch_tab", "close_tab"})
_OPTIONAL_MEMBERS = frozenset({"file_upload", "javascript_exec", "read_console", "read_network"})
_SHARED_MEMBERS = frozenset(
    {"screenshot", "zoom", "wait", "type", "key", "hold_key", "scroll"}
    | {"left_click", "right_click", "middle_click", "double_click", "triple_click"}
    | {"mouse_move", "left_click_drag", "left_mouse_down", "left_mouse_up"}
)
_MEMBERS = {
    TOOLSET: _SHARED_MEMBERS | {"cursor_position"},
    BROWSER_TOOLSET: _SHARED_MEMBERS
    | {"navigate", "hover", "scroll_to", "read_page", "find", "get_page_text", "form_input"}
    | TAB_MEMBERS
    | _OPTIONAL_MEMBERS,
}
_UNSUPPORTED_KEYWORDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_UNSUPPORTED_KEYWORDS |= {"multipleOf", "nullable"}
_THINKING_FIELDS = {
    "adaptive": {"type", "display", "block_binding"},
    "enabled": {"type", "display", "budget_tokens"},
}


def only_fields(value: Mapping[str, Any], known: Collection[str], path: str) -> None:
    for name in value:
        if name not in known:
            raise ApiError(400, f"{path}.{name}: Extra inputs are not permitted".lstrip("."))


def check_parameters(body: Json, rules: ModelRules, betas: Collection[str]) -> None:
    for name in _NOT_SIMULATED & body.keys():
        raise ApiError(400, f"{name}: the stand-in does not simulate this feature")
    only_fields(body, _FIELDS, "")
    require(
        type(body["max_tokens"]) is int and 1 <= body["max_tokens"] <= rules.max_output,
        f"max_tokens: must be from 1 to {rules.max_output} for {body['model']}",
    )
    _check_tools(body, rules, betas)
    _check_thinking(body, rules, betas)
    _check_output(body, rules)
    _check_tool_choice(body, rules)


def thinking_type(body: Json, rules: ModelRules) -> str:
    default = "adaptive" if rules.thinks_by_default else "disabled"
    return str(body.get("thinking", {}).get("type", default))


def tool_name(tool: Json) -> str:
    """A toolset's entry has no name, but takes that of its family."""
    return str(tool.get("name") or _TOOLS[tool["type"]].name)


def built_in_tool_tokens(tool: Json, rules: ModelRules) -> int:
    """0 for a custom tool, which counts as its text."""
    if tool.get("type") == BROWSER_TOOLSET:
        # What a default member saves when it is off is not documented, so it still counts.
        optional = _OPTIONAL_MEMBERS & enabled_members(tool).keys()
        return rules.browser_tokens + _OPTIONAL_MEMBER_TOKENS * len(optional)
    tokens = _TOOLS[tool.get("type") or "custom"].tokens
    lacks_zoom = tool.get("type") == TOOLSET and "zoom" not in enabled_members(tool)
    return tokens - _ZOOM_TOKENS if lacks_zoom else tokens


def enabled_members(toolset: Json) -> dict[str, Json]:
    """Each with its settings. A null is as good as an absence, at every level."""
    configs, members = toolset.get("configs") or {}, {}
    for name in _MEMBERS[toolset["type"]]:
        config = configs.get(name) or {}
        enabled = config.get("enabled")
        if enabled or (enabled is None and name not in _OPTIONAL_MEMBERS):
            members[name] = config
    return members


def _check_tools(body: Json, rules: ModelRules, betas: Collection[str]) -> None:
    names: set[str] = set()
    for index, tool in enumerate(body.get("tools", [])):
        path, kind = f"tools.{index}", tool.get("type") or "custom"
        require(
            kind in _TOOLS and rules.has_tool(kind),
            f"{path}: '{body['model']}' does not support tool type '{kind}'",
        )
        fields, _, required_name, beta = _TOOLS[kind]
        only_fields(tool, fields, path)
        if beta:
            require(beta in betas, f"{path}: tool type '{kind}' needs the beta header {beta}")
            for side in ("display_width_px", "display_height_px"):
                require(side in tool, f"{path}.{side}: Field required")
        if kind in _MEMBERS:
            _check_toolset(tool, betas, path)
        elif kind == "custom":
            _check_custom_tool(tool, path)
        else:
            require(tool["name"] == required_name, f"{path}.name: must be '{required_name}'")
        name = tool_name(tool)
        require(name not in names, f"tools: Tool names must be unique, and '{name}' is not")
        names.add(name)


def _check_toolset(toolset: Json, betas: Collection[str], path: str) -> None:
    configs = toolset.get("configs") or {}
    only_fields(configs, _MEMBERS[toolset["type"]], f"{path}.configs")
    for name, config in configs.items():
        only_fields(config or {}, ("enabled", "defer_loading"), f"{path}.configs.{name}")
        for field, value in (config or {}).items():
            where = f"{path}.configs.{name}.{field}"
            require(isinstance(value, bool | None), f"{where}: must be a boolean")
    members = enabled_members(toolset)
    require(members, f"{path}: at least one member must be enabled")
    require(
        len({bool(config.get("defer_loading")) for config in members.values()}) == 1,
        f"{path}.configs: `defer_loading` must be the same for every enabled member",
    )
    require(
        toolset.get("allowed_callers") in (None, ["direct"]),
        f"{path}.allowed_callers: a toolset can only be called directly",
    )
    require(
        _STREAMING_BETA not in betas, f"{path}: a toolset cannot be used with {_STREAMING_BETA}"
    )


def _check_custom_tool(tool: Json, path: str) -> None:
    plain = tool["name"].replace("_", "a").replace("-", "a")
    require(
        plain.isascii() and plain.isalnum() and len(plain) <= 128,
        f"{path}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'",
    )
    schema = tool["input_schema"]
    require(schema.get("type") == "object", f"{path}.input_schema.type: must be 'object'")
    require(
        not {"oneOf", "allOf", "anyOf"} & schema.keys(),
        f"{path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top "
        "level",
    )
    require(
        _is_json_schema(json.dumps(schema)),
        f"{path}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12",
    )
    require(
        all(re.fullmatch(_PROPERTY_KEY, key) for key in schema.get("properties", ())),
        f"{path}.input_schema.properties: Property keys should match pattern '{_PROPERTY_KEY}'",
    )
    if tool.get("strict"):
        _check_enforced_schema(schema, f"{path}.input_schema")


@lru_cache(maxsize=1000)
def _is_json_schema(text: str) -> bool:
    return Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(json.loads(text))


def _check_enforced_schema(schema: Json, path: str) -> None:
    for keyword in _UNSUPPORTED_KEYWORDS & schema.keys():
        raise ApiError(400, f"{path}: '{keyword}' is not supported")
    require(schema.get("$ref") != "#", f"{path}: recursive schemas are not supported")
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        require(closed, f"{path}: 'additionalProperties' must be false for an object")
    parts = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in (*parts, *schema.get("anyOf", []), *schema.get("allOf", []), schema.get("items")):
        if isinstance(part, dict):
            _check_enforced_schema(part, path)


def _check_thinking(body: Json, rules: ModelRules, betas: Collection[str]) -> None:
    if "thinking" not in body:
        return
    thinking = body["thinking"]
    kind = thinking["type"]
    require(
        kind in rules.thinking_types, f"thinking.type: '{kind}' is not supported by {body['model']}"
    )
    only_fields(thinking, _THINKING_FIELDS.get(kind, {"type"}), "thinking")
    require(
        thinking.get("display") in (None, "summarized", "omitted"),
        "thinking.display: must be 'summarized' or 'omitted'",
    )
    require(
        "block_binding" not in thinking or _BINDING_BETA in betas,
        f"thinking.block_binding: needs the beta header {_BINDING_BETA}",
    )
    if kind == "enabled":
        require(
            1024 <= thinking["budget_tokens"] < body["max_tokens"],
            "thinking.budget_tokens: must be at least 1024, and less than max_tokens",
        )
    if kind == "between_tools" or (kind == "disabled" and rules.thinks_by_default):
        require(
            body.get("output_config", {}).get("effort") not in ("xhigh", "max"),
            f"thinking.type: '{kind}' allows an effort up to 'high'",
        )


def _check_output(body: Json, rules: ModelRules) -> None:
    config = body.get("output_config", {})
    only_fields(config, {"effort", "format"}, "output_config")
    require(
        config.get("effort") in (None, *rules.efforts),
        f"output_config.effort: '{config.get('effort')}' is not supported by {body['model']}",
    )
    if config.get("format"):
        _check_enforced_schema(config["format"]["schema"], "output_config.format.schema")


def _check_tool_choice(body: Json, rules: ModelRules) -> None:
    kind = body.get("tool_choice", {}).get("type", "auto")
    require(kind in ("auto", "none", "any", "tool"), f"tool_choice.type: '{kind}' is unknown")
    if kind == "tool":
        name = body["tool_choice"]["name"]
        require(
            any(tool.get("name") == name for tool in body.get("tools", [])),
            f"tool_choice.name: no tool is named '{name}'; a toolset or member cannot be chosen",
        )
    if kind in ("any", "tool"):
        require(
            rules.forces_tools and thinking_type(body, rules) != "enabled",
            f"tool_choice: type '{kind}' is not supported by this model and thinking mode",
        )
