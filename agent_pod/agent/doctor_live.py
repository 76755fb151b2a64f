"""The program behind `deskfleet doctor --live`: it proves a key, a model, its tools and the cache.

It runs the real loop and pipeline on one small task, with the computer tool and then with the
browser toolset. The desktop is a drawing.
The exit status is 0 if every check passes, 1 if one fails, and 2 if the model is not in the table.
"""

import argparse
import asyncio
import hashlib
import io
import sys
from contextlib import nullcontext
from itertools import count
from typing import Any, NamedTuple

from anthropic import AnthropicError
from PIL import Image

from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.interfaces import GivenBackError, Permit
from agent_pod.agent.loop.driver import ModelLoop
from agent_pod.agent.model.providers.base import IdentityUnavailableError, ModelApi
from agent_pod.agent.model.providers.choice import make_client
from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.provider_check import named_model
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.browser_interface import Aim, BrowserState, OpenTab, PageAction
from agent_pod.desktop_protocol.interface import ActionError, Done, Notice, Screenshot
from deskfleet.schema.actions import Action
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.pod_protocol import AccountProblem, Call, Ending, ErrorKind
from deskfleet.schema.record import ActionRecord, Decision, EventKind, Step
from deskfleet.schema.task import DEFAULT_MODEL, Task

_INSTRUCTION = (
    "Click the red square once. It turns green when you hit it. Then say that it is done."
)
_IN_A_PAGE = (
    "In one reply, list the tabs and read the page. Then click its red button once, by its "
    "reference. It turns green when you hit it. Then say that it is done."
)
# With an optional member, so that the entry has `configs`.
_BROWSER_TOOLS = ["browser", "browser:read_console"]
_BUTTON = "ref_1"
_ONLY_CLICKS = "Only left_click at a coordinate works here."
_ONLY_THE_BUTTON = f"Only list_tabs, read_page, find and left_click on {_BUTTON} work here."
_BROWSER_ADVICE = (
    "\nOnly tasks with `browser` in `tools` need it. If the model or a gateway lacks it, give the "
    "model `browser_tool: null` in DESKFLEET_MODELS_FILE, and they are refused at submission."
)
_WORKSPACE_ADVICE = "Set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use."
_SCREEN = (1280, 800)
_SQUARE = (860, 220, 980, 340)
_MAX_TOKENS = 2048
_MAX_STEPS = 4
_TRIES = 3

_Check = tuple[bool, str]


class _Drawing:
    """The desktop: a red square that a click turns green."""

    def __init__(self) -> None:
        self.hit = False
        self.browser = _DrawnPage(self)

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


class _DrawnPage:
    """The browser: one tab, in which the square is a button."""

    def __init__(self, drawing: _Drawing) -> None:
        self._drawing = drawing

    async def state(self) -> BrowserState:
        tab = OpenTab(id="tab_1", title="Square", url="https://square.example/", is_active=True)
        return BrowserState(tabs=[tab])

    async def view(self, *_: object) -> Screenshot:
        return await self._drawing.screenshot()

    async def read(self, *_: object) -> str:
        return f'button "{"Green" if self._drawing.hit else "Red"}" [{_BUTTON}]'

    zoom, find, text = view, read, read

    async def aim(self, action: PageAction) -> Aim:
        if action.name != "left_click" or action.ref not in (None, _BUTTON):
            raise ActionError(_ONLY_THE_BUTTON)
        return Aim()

    async def act(self, action: PageAction, *_: object) -> Done:
        await self.aim(action)
        point = _SQUARE[:2] if action.ref else action.point
        return await self._drawing.act(Action(name="left_click", coordinate=point))

    def __getattr__(self, name: str) -> Any:
        # Raised by the call, not the look-up: the tool names its readers before it picks one.
        async def refuse(*_: object) -> None:
            raise ActionError(_ONLY_THE_BUTTON)

        return refuse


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
        last = self.calls[-1] if after_failure else None
        is_hopeless = len(self.calls) >= _TRIES and all(c.error for c in self.calls[-_TRIES:])
        if last and (last.account_problem or last.error is ErrorKind.RATE_LIMITED or is_hopeless):
            needs_workspace = last.account_problem is AccountProblem.WORKSPACE
            advice = _WORKSPACE_ADVICE if needs_workspace else last.advice or ""
            raise GivenBackError(f"{last.message} {advice.replace('{}', 'the model')}".strip())
        return Permit(len(self.calls), min(max_tokens, _MAX_TOKENS))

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

    def void_approval(self, why: str) -> None:
        pass


def _draw(colour: str, square: tuple[int, int, int, int]) -> bytes:
    image, png = Image.new("RGB", _SCREEN, "white"), io.BytesIO()
    image.paste(colour, square)
    image.save(png, "PNG")
    return png.getvalue()


class _Trial(NamedTuple):
    ending: Ending
    calls: list[Call]
    hit: bool

    @property
    def answered(self) -> list[Call]:
        return [call for call in self.calls if call.error is None]

    @property
    def reached_the_model(self) -> bool:
        """A request that was refused for what it holds says nothing of one with other tools."""
        return any(call.error in (None, ErrorKind.BAD_REQUEST) for call in self.calls)


async def live_check(client: ModelApi, model: ModelSpec) -> bool:
    """Print a line for each check, and say whether all passed."""
    async with client:
        trials = [await _try(client, model, instruction=_INSTRUCTION)]
        passed = _report("Computer tool", _judge_computer(model, trials[0]))
        if not model.browser_tool:
            print(f"Browser toolset: not tried, since the table says that {model.name} lacks it.")
        elif trials[0].reached_the_model:
            trials.append(await _try(client, model, instruction=_IN_A_PAGE, tools=_BROWSER_TOOLS))
            passed &= _report("Browser toolset", _judge_browser(model, trials[1]))
    costs = [sum(model.cost(call.tokens) for call in trial.calls) for trial in trials]
    share = f", of which ${costs[1]:.4f} for the browser toolset" if costs[1:] else ""
    requests = sum(len(trial.calls) for trial in trials)
    print(f"Cost ${sum(costs):.4f} at the table's prices{share}. Requests: {requests}.")
    return passed


async def _try(client: ModelApi, model: ModelSpec, **fields: Any) -> _Trial:
    task = Task(model=model.name, max_steps=_MAX_STEPS, approval="never", **fields)
    # The example also lifts the prompt over the least size that any model caches.
    example = (_draw("green", (100, 100, 220, 220)), "A square that has been hit.")
    attempt, drawing = _LoneAttempt(), _Drawing()
    pipeline = Pipeline(task, model, drawing, attempt, Secrets({}), lambda _: nullcontext())
    ending = await ModelLoop(client, task, model, attempt, pipeline, [example]).run()
    return _Trial(ending, attempt.calls, drawing.hit)


def _report(heading: str, checks: list[_Check]) -> bool:
    print(f"{heading}:")
    for passed, sentence in checks:
        indented = sentence.replace("\n", "\n" + " " * 10)
        print(f"  {'ok    ' if passed else 'FAILED'}  {indented}", flush=True)
    return all(passed for passed, _ in checks)


def _judge_computer(model: ModelSpec, trial: _Trial) -> list[_Check]:
    if not trial.answered:
        return [(False, f"{model.name} did not answer: {trial.ending.message}")]
    accepts = f"{model.name} accepts the credential, {model.computer_tool}, bash and the editor."
    return [(True, accepts), *_judge_work(trial, "a screenshot")]


def _judge_browser(model: ModelSpec, trial: _Trial) -> list[_Check]:
    if not trial.answered:
        refused = f"{model.name} did not answer with {model.browser_tool}: {trial.ending.message}"
        return [(False, refused + _BROWSER_ADVICE * trial.reached_the_model)]
    checks = [(True, f"{model.name} accepts {model.browser_tool}."), *_judge_work(trial, "a page")]
    # The click's result held one, and the task could finish only if that request was answered.
    if trial.hit and not trial.ending.reason:
        checks.append((True, "It accepts the list of tabs in a result (browser_state)."))
    return checks


def _judge_work(trial: _Trial, place: str) -> list[_Check]:
    checks = [
        (trial.hit, f"It {'clicked' if trial.hit else 'did not click'} the target in {place}.")
    ]
    if trial.ending.reason:
        checks.append((False, f"The task did not finish: {trial.ending.message}"))
    if later := trial.answered[1:]:
        read = sum(call.tokens.cache_read for call in later)
        checks.append((read > 0, f"Later requests read {read:,} tokens from the prompt cache."))
    return checks


def main() -> int:
    parser = argparse.ArgumentParser("python -m agent_pod.agent.doctor_live", description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    name = parser.parse_args().model
    try:
        model, client = named_model(name), make_client()
    except (ValueError, AnthropicError, IdentityUnavailableError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if asyncio.run(live_check(client, model)) else 1


if __name__ == "__main__":
    sys.exit(main())
