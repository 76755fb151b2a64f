"""A stand-in whose replies a player chooses, from what the request shows and nothing else.

A script has no judgement. This shows how the prompts and tools fare with a model's own choices.
Such a run is model-played, and is no result of the API.

    python -m tests.support.played_model run FOLDER deskfleet run rows.csv --defaults job.yaml &
    python -m tests.support.played_model show FOLDER
    echo '[{"action": "left_click", "coordinate": [90, 200]}]' |
        python -m tests.support.played_model reply FOLDER

A reply is a list of calls, or a string that ends the turn. A call names an action of the computer
with `action`, a member of the browser toolset with `browser`, or another tool with `tool`:

    [{"browser": "form_input", "target": "ref_3", "value": "N1 9GU"},
     {"browser": "left_click", "target": [90, 200]},
     {"tool": "give_up", "reason": "There is no such customer."}]

Both commands print the next request as a model would read it, and name its images. The folder
keeps every request and reply.
"""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from anthropic import types

from deskfleet.standin import Reply, StandIn, browser, computer, tool
from deskfleet.standin.api_rules.model_table import BROWSER_TOOLSET
from deskfleet.standin.api_rules.parameters import enabled_members

_POLL_S = 0.1
_BROWSER_INPUTS = (
    'A target is "ref_7" or [x, y]. A region is [x0, y0, x1, y1]. With no filter, read_page gives '
    'all that is in view; "interactive" gives only its controls, and "all" the whole page.'
)
_BUILDERS = {"tool": tool, "browser": browser, "action": computer}


class PlayedPolicy:
    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count(1)
        self._one_at_a_time = asyncio.Lock()
        self._told = set()
        self._images_shown = 0

    async def __call__(self, conversation):
        async with self._one_at_a_time:
            request = self._folder / f"{next(self._numbers):03}.txt"
            _write(request, self._describe(conversation, request))
            while not (reply := request.with_suffix(".json")).exists():
                await asyncio.sleep(_POLL_S)
            return _as_reply(json.loads(reply.read_text()))

    def _describe(self, conversation, request):
        parts = []
        if conversation.turn == 0:
            tools = "\n".join(map(json.dumps, conversation.body["tools"]))
            fixed = f"SYSTEM\n{conversation.system}\n\nTOOLS\n{tools}"
            if "browser" in conversation.tools:
                fixed += f"\n\nBROWSER MEMBERS\n{_browser_members(conversation.body['tools'])}"
            parts += [] if fixed in self._told else [fixed]
            parts.append(f"A NEW TASK\n{conversation.task}")
            self._told.add(fixed)
        for result in conversation.results:
            text = "\n\n".join(filter(None, [result.text, result.state_text]))
            parts.append(f"{'ERROR' if result.is_error else 'RESULT'} {result.name}: {text}")
        parts.append(conversation.said)
        # A result may hold several images, so they are counted from the start.
        images = conversation.pictures[self._images_shown if conversation.turn else 0 :]
        self._images_shown = len(conversation.pictures)
        for index, image in enumerate(images):
            image.open().save(path := request.with_name(f"{request.stem}-{index}.png"))
            parts.append(f"IMAGE {path}")
        return "\n".join(filter(None, parts))


def _browser_members(tools):
    """The API would define these for the model. The SDK's descriptions take their place."""
    (entry,) = (each for each in tools if each.get("type") == BROWSER_TOOLSET)
    lines = []
    for member in enabled_members(entry):
        given = getattr(types, f"Browser{member.title().replace('_', '')}Input")
        fields = (
            (field.alias or name) + "?" * (not field.is_required())
            for name, field in given.model_fields.items()
        )
        lines.append(f"{member}({', '.join(fields)}): {' '.join(given.__doc__.split())}")
    return "\n".join([*sorted(lines), _BROWSER_INPUTS])


def _as_reply(given):
    if isinstance(given, str):
        # The player writes the closing line, or fails to.
        return Reply(text=given, says_done=False)
    return [_as_call(call) for call in given]


def _as_call(call):
    for field, build in _BUILDERS.items():
        if field in call:
            return build(call.pop(field), **call)
    sys.exit(f"Nothing was sent: {call} needs one of {', '.join(_BUILDERS)}.")


def _write(path, text):
    """The other side must never read half of it."""
    path.with_suffix(".part").write_text(text)
    path.with_suffix(".part").rename(path)


def _unanswered(folder):
    """Waits for the next request. None once the command has ended."""
    while not (folder / "ended").exists():
        for request in sorted(folder.glob("*.txt")):
            if not request.with_suffix(".json").exists():
                return request
        time.sleep(_POLL_S)
    return None


def main(verb, folder, *command):
    folder = Path(folder).absolute()
    if verb == "run":
        folder.mkdir()
        with StandIn(PlayedPolicy(folder)) as model:
            status = subprocess.call(command, env=os.environ | model.env, stdin=subprocess.DEVNULL)
        (folder / "ended").touch()
        sys.exit(status)
    if verb == "reply" and (request := _unanswered(folder)):
        _as_reply(json.loads(text := sys.stdin.read()))
        _write(request.with_suffix(".json"), text)
    request = _unanswered(folder)
    print(request.read_text() if request else "THE RUN HAS ENDED")


if __name__ == "__main__":
    main(*sys.argv[1:])
