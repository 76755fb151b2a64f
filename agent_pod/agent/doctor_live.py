"""The program behind `deskfleet doctor --live`: it proves a key, a model, its tools and the cache.

It runs the real loop and pipeline on one small task. The desktop is a drawing.
The exit status is 0 if every check passes, 1 if one fails, and 2 if the model is not in the table.
"""

import argparse
import asyncio
import hashlib
import io
import os
import sys
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

from anthropic import AsyncAnthropic, CredentialsError
from PIL import Image

from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.interfaces import GivenBackError, Permit
from agent_pod.agent.loop.driver import ModelLoop
from agent_pod.agent.model.client import RetrySettings, make_client
from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import ActionError, Done, Notice, Screenshot
from deskfleet.schema.actions import Action
from deskfleet.schema.models import ModelSpec, load_models
from deskfleet.schema.pod_protocol import AccountProblem, Call, Ending, ErrorKind
from deskfleet.schema.record import ActionRecord, Decision, EventKind, Step
from deskfleet.schema.task import DEFAULT_MODEL, Task

_INSTRUCTION = (
    "Click the red square once. It turns green when you hit it. Then say that it is done."
)
_ONLY_CLICKS = "Only left_click at a coordinate works here."
_WORKSPACE_ADVICE = " Set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use."
_SCREEN = (1280, 800)
_SQUARE = (860, 220, 980, 340)
_MAX_TOKENS = 2048
_MAX_STEPS = 4


class _Drawing:
    """The desktop: a red square that a click turns green."""

    hit = False

    def note_reply(self, *, running: bool) -> None: ...

    def take_notices(self) -> list[Notice]:
        return []

    async def act(self, action: Action, **_: object) -> Done:
        if action.name != "left_click" or not action.coordinate:
            raise ActionError(_ONLY_CLICKS)
        (x, y), (left, top, right, bottom) = action.coordinate, _SQUARE
        self.hit |= left <= x < right and top <= y < bottom
        return Done()

    async def screenshot(self) -> Screenshot:
        return Screenshot(_draw("green" if self.hit else "red", _SQUARE), _SCREEN)

    async def zoom(self, region: tuple[int, int, int, int]) -> Screenshot:
        return await self.screenshot()

    def __getattr__(self, name: str) -> Any:
        raise ActionError(_ONLY_CLICKS)


class _LoneAttempt:
    """An attempt without a controller. Where a fleet would wait, it stops and says why."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.denials: list[str] = []
        self.clock = TaskClock()
        self._steps = count(1)

    async def permit(
        self, prompt_tokens: int, uncached_tokens: int, max_tokens: int, *, after_failure: bool
    ) -> Permit:
        if after_failure and self.calls[-1].error in (ErrorKind.ACCOUNT, ErrorKind.RATE_LIMITED):
            last = self.calls[-1]
            needs_workspace = last.account_problem is AccountProblem.WORKSPACE
            raise GivenBackError(last.message + (_WORKSPACE_ADVICE if needs_workspace else ""))
        return Permit(len(self.calls), min(max_tokens, _MAX_TOKENS), others_succeeded=True)

    def next_step_index(self) -> int:
        return next(self._steps)

    def note_call(self, call: Call) -> None:
        self.calls.append(call)

    def note_step(self, step: Step) -> None: ...

    def note_event(self, kind: EventKind, text: str) -> None: ...

    def note_error(self, kind: ErrorKind) -> None: ...

    def advise(self, sentence: str) -> None: ...

    def note_screenshot(self, png: bytes) -> str:
        return hashlib.sha256(png).hexdigest()

    async def flush(self, *, acting: bool = False) -> None: ...

    async def clear_to_act(self, *, changes: bool) -> bool:
        return True

    async def ask(
        self, text: str, *, action: ActionRecord | None, png: bytes | None, question: bool = False
    ) -> Decision:
        return Decision(verdict="denied")


def _draw(colour: str, square: tuple[int, int, int, int]) -> bytes:
    image, png = Image.new("RGB", _SCREEN, "white"), io.BytesIO()
    image.paste(colour, square)
    image.save(png, "PNG")
    return png.getvalue()


async def live_check(client: AsyncAnthropic, model: ModelSpec) -> bool:
    """Print a line for each check, and say whether all passed."""
    task = Task(instruction=_INSTRUCTION, model=model.name, max_steps=_MAX_STEPS, approval="never")
    # The example also lifts the prompt over the least size that any model caches.
    example = (_draw("green", (100, 100, 220, 220)), "A square that has been hit.")
    attempt, drawing = _LoneAttempt(), _Drawing()
    pipeline = Pipeline(task, model, drawing, attempt, Secrets({}), lambda _: nullcontext())
    async with client:
        retries = RetrySettings(tries=3)
        ending = await ModelLoop(client, task, model, attempt, pipeline, [example], retries).run()
    checks = _judge(model, ending, attempt.calls, drawing.hit)
    for passed, sentence in checks:
        print(f"{'ok    ' if passed else 'FAILED'}  {sentence}")
    cost = sum(model.cost(call.tokens) for call in attempt.calls)
    print(f"Cost ${cost:.4f} at the table's prices. Requests: {len(attempt.calls)}.")
    return all(passed for passed, _ in checks)


def _judge(
    model: ModelSpec, ending: Ending, calls: list[Call], hit: bool
) -> list[tuple[bool, str]]:
    answered = [call for call in calls if call.error is None]
    if not answered:
        return [(False, f"{model.name} did not answer: {ending.message}")]
    checks = [(True, f"{model.name} accepts the key, {model.computer_tool}, bash and the editor.")]
    checks.append((hit, f"It {'clicked' if hit else 'did not click'} the target in a screenshot."))
    if ending.reason:
        checks.append((False, f"The task did not finish: {ending.message}"))
    if len(answered) > 1:
        read = sum(call.tokens.cache_read for call in answered[1:])
        checks.append((read > 0, f"Later requests read {read:,} tokens from the prompt cache."))
    return checks


def main() -> int:
    parser = argparse.ArgumentParser("python -m agent_pod.agent.doctor_live", description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    name = parser.parse_args().model
    extra = os.environ.get("DESKFLEET_MODELS_FILE")
    try:
        models = load_models(Path(extra) if extra else None)
        if name not in models:
            raise ValueError(f"Unknown model {name!r}. The table has {', '.join(models)}.")
        client = make_client()
    except (ValueError, CredentialsError) as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(f"DESKFLEET_CA_BUNDLE cannot be used: {error.strerror}.", file=sys.stderr)
        return 2
    return 0 if asyncio.run(live_check(client, models[name])) else 1


if __name__ == "__main__":
    sys.exit(main())
