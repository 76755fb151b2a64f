"""When a job stops learning, how wide a trial is, and what a row saves. No I/O."""

from dataclasses import replace

from controller.store.schema import LearningRow
from deskfleet.schema.routine import Branch

MAX_VERSIONS = 20
MAX_FAILED_CHECKS = 3
MAX_FRUITLESS = 30
MAX_MISMATCHES = 3
"""This many rescues in a row mean that the application has changed."""
PROVEN_ROWS = 50
"""Each time that a version has passed so many more, the job may learn as much again."""
_WIDEST = 20


def why_stopped(learning: LearningRow) -> str | None:
    """None while the job's rows may teach."""
    if learning.stopped_by is not None:
        cause = f"{learning.stopped_by} withdrew its routine"
    elif learning.failed_checks >= MAX_FAILED_CHECKS:
        cause = f"{learning.failed_checks} versions were withdrawn for a failed check"
    elif learning.versions >= MAX_VERSIONS:
        cause = f"it has learned {learning.versions} versions"
    elif learning.fruitless >= MAX_FRUITLESS:
        cause = f"{learning.fruitless} verified rows in a row gave no new version"
    else:
        return None
    way = "Approve a version, or edit" if learning.versions or learning.stopped_by else "Edit"
    return f"It has stopped learning, since {cause}. {way} what the job does, to start again."


def without_caps(learning: LearningRow) -> LearningRow:
    return replace(learning, versions=0, failed_checks=0, fruitless=0, stopped_by=None)


def after_proof(learning: LearningRow) -> LearningRow:
    """The caps are for learning that leads nowhere, and not for a job that runs for years.

    A failed check may be a wrong entry, so those go on counting.
    """
    return replace(learning, versions=0, fruitless=0)


def trial_width(passed: int) -> int:
    """How many rows a version may replay at once."""
    return 1 << min(passed, _WIDEST)


def needs_model(branch: Branch) -> bool:
    return branch.output.source == "model" or any(step.action == "model" for step in branch.steps)


def saved(baseline: float, taken: float) -> float:
    return max(0.0, baseline - taken)
