"""The tools of the operator's MCP servers, under names that the API accepts."""

import asyncio
import hashlib
import importlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_pod.loop.ports import CustomTool, ToolResult
from deskfleet.schema.pod_protocol import McpServer

_NAME_CHARS = 64


class ToolboxError(Exception):
    """A tool that the task lists cannot be had. The text says why, for a person."""


@dataclass(frozen=True)
class RemoteTool:
    offer: CustomTool
    own_name: str
    changes: bool
    call: Callable[[dict[str, Any]], Awaitable[ToolResult]]


def offered_name(server: str, tool: str, taken: Container[str]) -> str:
    """`server__tool`. No built-in tool has two underscores in a row, so none can be shadowed."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server[:24]}__{tool}")
    while len(name) > _NAME_CHARS or name in taken:
        digest = hashlib.sha256(ascii((server, tool, name)).encode()).hexdigest()[:8]
        name = f"{name[: _NAME_CHARS - 9]}_{digest}"
    return name


@asynccontextmanager
async def connect_servers(servers: Mapping[str, McpServer]) -> AsyncIterator[list[RemoteTool]]:
    if not servers:
        yield []
        return
    # Slow to import: most tasks are spared that, and the lease is still renewed meanwhile.
    await asyncio.to_thread(importlib.import_module, "agent_pod.tools.mcp_session")
    from agent_pod.tools.mcp_session import McpSession, SessionError

    sessions = {name: McpSession(server) for name, server in servers.items()}
    try:
        tools: dict[str, RemoteTool] = {}
        for name, session in sessions.items():
            try:
                listed = await session.tools()
            except SessionError as error:
                raise ToolboxError(f"The MCP server {name!r} cannot be used: {error}.") from None
            for tool in sorted(listed, key=lambda tool: tool.name):
                offer = CustomTool(
                    offered_name(name, tool.name, tools),
                    tool.description or tool.title or tool.name,
                    {"type": "object", **tool.input_schema},
                )
                changes = not (tool.annotations and tool.annotations.read_only_hint)
                call = partial(session.call, tool.name)
                tools[offer.name] = RemoteTool(offer, tool.name, changes, call)
        yield list(tools.values())
    finally:
        await asyncio.gather(*(session.close() for session in sessions.values()))
