"""A real row's screen for each step of a routine. Each is looked up in that row's own record."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from zoneinfo import ZoneInfo

from controller.store import queries
from controller.store.queries.routines import ShownAttempt
from controller.store.schema import RoutineRow, to_datetime
from controller.store.transaction import Transaction
from deskfleet.routines.fitting import branch_for
from deskfleet.schema.lesson import ActionAt
from deskfleet.schema.record import Step
from deskfleet.schema.routine import Branch, Routine, Sighting
from deskfleet.schema.routine_api import StepPicture

_REPLAYS_TRIED = 20


@dataclass(frozen=True)
class _Steps:
    """An attempt's record."""

    attempt: ShownAttempt
    by_index: dict[int, Step]
    stored: set[str | None]
    """The screenshots that are left of those that actions have of their own."""


def pictures(tx: Transaction, row: RoutineRow, routine: Routine) -> list[list[StepPicture | None]]:
    """By branch and step. Rows that taught come first, so that a picture seldom changes."""

    @cache
    def record(key: int) -> _Steps | None:
        return _read(tx, key)

    @cache
    def replays() -> list[tuple[int, object]]:
        found = queries.routines.newest_replays(tx, row, _REPLAYS_TRIED)
        return [(each.attempt_key, _branch_taken(routine, each)) for each in found]

    def replayed(branch: Branch, at: int) -> Iterator[Sighting]:
        """A replay records one step for each of its branch's, in their order."""
        planned = [step for step in branch.steps if step.action != "model"]
        for key, taken in replays() if at < len(planned) else ():
            if taken is branch and (steps := record(key)):
                own = [step for step in steps.by_index.values() if step.routine == row.number]
                if len(own) == len(planned):
                    yield Sighting(attempt=key, at=(own[at].index, len(own[at].actions)))

    def first(branch: Branch, at: int) -> StepPicture | None:
        for seen in chain(branch.steps[at].seen, replayed(branch, at)):
            if (steps := record(seen.attempt)) and (found := _picture(steps, seen)):
                return found
        return None

    return [[first(branch, at) for at in range(len(branch.steps))] for branch in routine.branches]


def _read(tx: Transaction, key: int) -> _Steps | None:
    if (attempt := queries.routines.shown_attempt(tx, key)) is None:
        return None
    steps = {
        row.index: Step.model_validate_json(row.body).model_copy(
            update={"screenshot": row.screenshot}
        )
        for row in queries.attempts.steps_of(tx, key)
    }
    return _Steps(attempt, steps, set(queries.attempts.target_screenshots(tx, key)))


def _branch_taken(routine: Routine, task: ShownAttempt) -> object:
    """As it was chosen at the claim."""
    zone = ZoneInfo(task.spec_field("timezone") or "UTC")
    today = to_datetime(task.started_at).astimezone(zone).date()
    return branch_for(routine, task.spec_field("row"), today)


def _picture(steps: _Steps, seen: Sighting) -> StepPicture | None:
    at: ActionAt = seen.at or (max(steps.by_index, default=0), 0)
    index, number = at
    step, before = steps.by_index.get(index), steps.by_index.get(index - 1)
    if step is None or not 0 <= number <= len(step.actions):
        return None
    # One reply may press several things. The screen before it shows only the first one's page.
    earlier = seen.after[1] if seen.after and seen.after[0] >= index else None
    actions = step.actions[earlier or 0 : number]
    screens = [action.target.screenshot if action.target else None for action in actions]
    if own := screens[-1] if screens else None:
        screenshot = own if own in steps.stored else None
    elif step.routine is not None and not step.actions:
        screenshot = step.screenshot  # A replay's last step only reads the page.
    else:
        screenshot = before.screenshot if before and earlier is None else None
    if screenshot is None:
        return None
    shown = (action for action, screen in zip(actions, screens, strict=True) if screen == own)
    return StepPicture(
        batch=steps.attempt.batch_name,
        task=steps.attempt.id,
        attempt=steps.attempt.number,
        step=index,
        action=number or None,
        replayed=step.routine is not None,
        screenshot=screenshot,
        actions=[each.model_copy(update={"output": ""}) for each in shown if each.state == "done"],
    )
