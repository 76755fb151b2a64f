"""Pieces of Messages API requests, built without the SDK, for testing the stand-in itself."""

import base64
import functools
import io

from PIL import Image

TOOLSET = {"type": "computer_toolset_20260801"}
BROWSER = {"type": "browser_toolset_20260801"}
BASH = {"type": "bash_20250124", "name": "bash"}
EDITOR = {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR_MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def request(*messages, **fields):
    return {
        "model": "claude-sonnet-5-5",
        "max_tokens": 4000,
        "tools": [TOOLSET],
        "messages": list(messages) or [user(text("Go."))],
        **fields,
    }


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def encoded(pixels):
    file = io.BytesIO()
    pixels.save(file, "PNG", compress_level=1)
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


@functools.cache
def image(width=1280, height=800, shade=0):
    return encoded(Image.new("L", (width, height), shade))


def call(id="a"):
    return {"type": "tool_use", "id": id, "name": "key", "toolset_name": "computer", "input": {}}


def result(id="a", *content, **more):
    content = list(content) or "Done."
    block = {"type": "tool_result", "tool_use_id": id, "toolset_name": "computer"}
    return {**block, "content": content, **more}


def tab(number=1, **more):
    return {"tab_id": f"tab_{number}", "title": "Orders", "url": "http://shop.test/", **more}


def state(*changes, tabs=None, **more):
    block = {"type": "browser_state", "tabs": [tab(active=True)] if tabs is None else tabs}
    return block | ({"state_changes": list(changes)} if changes else {}) | more


def browsed(member, *content, id="a", input=None, **more):
    """A call to the browser toolset and its result, as two messages."""
    called = call(id) | {"name": member, "toolset_name": "browser", "input": input or {}}
    return [assistant(called), user(result(id, *content, **{"toolset_name": "browser", **more}))]


def answered(reply, *content):
    """The two messages that a reply adds to a conversation."""
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [result(c.id, *content, toolset_name=c.toolset_name) for c in calls]
    return [assistant(*(block.to_dict() for block in reply.content)), user(*results)]
