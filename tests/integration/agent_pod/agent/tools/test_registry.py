"""A new tool is one module and one line, and gets every guard without calling any."""

import json
import os
import shutil
import subprocess
import sys

from deskfleet.standin import Script, StandIn, tool
from tests.support.manual import REPOSITORY

SECRET = "made-up-value"
NOTE_TOOL = """
from agent_pod.agent.tools.base import Definition, Operation, Tool, ToolResult


class NoteTool(Tool):
    name = "note"

    def definition(self):
        fields = {"text": {"type": "string"}}
        return Definition.custom(self.name, "Adds to the notes.", {"properties": fields})

    def plan(self, call):
        async def run():
            before = await self.context.desktop.read_file("notes")
            await self.context.desktop.write_file("notes", before + call.input["text"].encode())
            return ToolResult(before.decode())

        return [Operation(run, changes=True, texts=[call.input["text"]])]


TOOL = NoteTool
"""


def test_a_tool_added_to_a_copy_of_the_source_is_offered_guarded_masked_and_recorded(tmp_path):
    for package in ("deskfleet", "controller", "agent_pod"):
        shutil.copytree(REPOSITORY / package, tmp_path / package)
    (tmp_path / "agent_pod/agent/tools/note.py").write_text(NOTE_TOOL)
    names = tmp_path / "deskfleet/schema/task.py"
    names.write_text(names.read_text().replace("BUILT_IN_TOOLS = (", 'BUILT_IN_TOOLS = ("note", '))
    task = {
        "id": "t",
        "instruction": "Take notes.",
        "tools": ["note"],
        "allow_hosts": ["127.0.0.1:9"],
        "secrets": ["KEY"],
        "setup": 'printf %s "$KEY" > notes',
        "approve_when": "pay",
        "approval_timeout_s": 1,
    }
    (tmp_path / "tasks.json").write_text(json.dumps([task]))
    notes = [tool("note", text=text) for text in ("hello", "{{secret:KEY}}", "pay them")]

    with StandIn(Script([*notes, "Done."])) as model:
        env = os.environ | model.env | {"PYTHONPATH": tmp_path, "DESKFLEET_SECRET_KEY": SECRET}

        def deskfleet(*arguments):
            command = [
                sys.executable,
                "-m",
                "deskfleet",
                *arguments,
                "--json",
                "--data-dir",
                "data",
            ]
            done = subprocess.run(
                command, env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True
            )
            assert done.stdout, done.stderr
            return json.loads(done.stdout)

        result, record = deskfleet("run", "tasks.json"), deskfleet("show", "tasks", "t")

    offered = [each["name"] for each in model.served.requests[0].body["tools"]]
    assert offered == ["note", "give_up", "ask"]
    assert (result["reason"], result["acted"]) == ("denied", True)
    done, refused, held = (step["actions"][0] for step in record["attempts"][0]["steps"][:3])
    assert (done["state"], done["output"]) == ("done", "{{secret:KEY}}")
    assert refused["state"] == "failed" and "only in typed text" in refused["output"]
    assert held["state"] == "failed" and "Nobody answered in time" in held["output"]
    assert SECRET not in json.dumps([request.body for request in model.served.requests])
