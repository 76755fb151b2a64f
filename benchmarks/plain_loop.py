"""The baseline for the loop's benchmarks: a plain loop on the SDK that keeps its whole history.

It is given every other saving that deskfleet makes: the same prompt and tools, the first screenshot
with the task, and a screenshot after each action without a request for it.
"""

import base64
import json

from agent_pod.loop.client import make_client
from agent_pod.loop.ports import Briefing
from agent_pod.loop.request import make_preamble, read_call
from deskfleet.schema.task import Task
from tests.support.loop import models

INSTRUCTION = "Enter the invoice."


async def plain_loop(stand_in, toolbox, *, caching):
    """Gives each call's usage as it comes, until the model ends its turn."""
    task = Task(instruction=INSTRUCTION)
    preamble = make_preamble(task, models()[task.model], Briefing(toolbox.size), toolbox)
    fixed = json.loads(b"{" + preamble.tools_and_system + b"}")
    fixed["system"] = "\n\n".join(block["text"] for block in fixed["system"])
    if caching:
        fixed["cache_control"] = {"type": "ephemeral"}

    opening = [{"type": "text", "text": INSTRUCTION}, await _screenshot(toolbox)]
    messages = [{"role": "user", "content": opening}]
    async with make_client(stand_in.url, stand_in.api_key) as client:
        while True:
            async with client.messages.stream(
                model=task.model, max_tokens=8192, messages=messages, **fixed
            ) as stream:
                reply = await stream.get_final_message()
            yield reply.usage
            if reply.stop_reason != "tool_use":
                return
            content = [block.to_dict() for block in reply.content]
            await toolbox.run(read_call(content[-1]))
            result = {
                "type": "tool_result",
                "tool_use_id": content[-1]["id"],
                "toolset_name": "computer",
                "content": [await _screenshot(toolbox)],
            }
            messages.append({"role": "assistant", "content": content})
            messages.append({"role": "user", "content": [result]})


async def _screenshot(toolbox):
    data = base64.b64encode((await toolbox.look()).png).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
