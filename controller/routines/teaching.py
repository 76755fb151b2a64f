"""A verified row's lesson is kept, and may give a new version.

Learning can take seconds, so `learned_ahead` does it before the row's ending takes the write lock.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

import structlog

from controller.metrics import recording
from controller.routines import loading, policy, states
from controller.routines.loading import JobFacts
from controller.store import queries
from controller.store.database import Database
from controller.store.schema import LeaseRow, LessonRow, RoutineRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.routines import learner
from deskfleet.routines.briefing import Briefing
from deskfleet.routines.versions import could_replay, next_version
from deskfleet.schema.lesson import MAX_BYTES, Lesson
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.routine import HandOverCause, Routine
from deskfleet.schema.routine_api import RoutineState
from deskfleet.taskfiles.keys import digest_of

log = structlog.get_logger()

_Lessons = tuple[tuple[int, str], ...]
"""The attempt and the body of each."""
_SENTENCE_CHARS = 1000
_TOO_LARGE = f"What it recorded is larger than {MAX_BYTES:,} bytes."
_LEARNING_S = 2
_TOO_SLOW = f"Its lessons are too long to learn from in {_LEARNING_S} s."
_CONTRADICTED = "A row that was under way was done otherwise."
_LEARNER_FAILED = "Learning failed with an error, which is in the controller's log."


def keep_lesson(
    tx: Transaction, lease: LeaseRow, task: TaskRow, ending: Ending, duration_s: float
) -> bool:
    """For a verified row. Says whether there is a new lesson to `learn` from."""
    if (facts := _facts_if_teaching(tx, lease, task)) is None:
        return False
    learning = queries.routines.learning(tx, lease.job, facts.behaviour)
    body, why = None, ending.no_lesson
    if ending.lesson:
        body = _body_of(ending.lesson)
        why = None if body else _TOO_LARGE
    # A wide fleet has many rows under way when it learns. They could not have used the version.
    current = _current(tx, lease.job, facts.behaviour)
    is_late = current is not None and current.created_at > tx.to_wall(lease.started_at)
    learning = replace(
        learning, no_lesson=_stored(why), fruitless=learning.fruitless + (not is_late)
    )
    queries.routines.put_learning(tx, learning)
    if body is None:
        return False
    begun_by = lease.routine if lease.replayed_steps else None
    address = (lease.attempt, task.key, lease.job, facts.behaviour)
    queries.routines.add_lesson(tx, LessonRow(*address, task.cost_usd, duration_s, begun_by, body))
    return True


@asynccontextmanager
async def learned_ahead(database: Database, attempt: int, lesson: Lesson) -> AsyncIterator[None]:
    """Within it `learn` finds its answer ready, unless another lesson has come between."""

    def read(tx: Transaction) -> tuple[_Lessons, Briefing] | None:
        lease = queries.leases.get(tx, attempt)
        facts = lease and _facts_if_teaching(tx, lease, queries.tasks.get(tx, lease.task))
        if not (lease and facts and (body := _body_of(lesson))):
            return None
        rows = queries.routines.lessons_of(tx, lease.job, facts.behaviour)
        lessons = (*((row.attempt, row.body) for row in rows), (attempt, body))
        return lessons[-learner.LESSONS_KEPT :], facts.briefing

    try:
        if found := await database.read(read):
            # `learn` then meets the same error, and logs it.
            with suppress(Exception):
                await asyncio.to_thread(_learned, *found)
        yield
    finally:
        # Its key holds rows' data, which a deletion would not reach.
        _learned.cache_clear()


def learn(tx: Transaction, lease: LeaseRow) -> None:
    """From the lessons that are kept, of which this attempt's is the latest to arrive."""
    facts = _facts_if_wanted(tx, lease, queries.tasks.get(tx, lease.task))
    assert facts
    address = (lease.job, facts.behaviour)
    rows = queries.routines.lessons_of(tx, *address)
    rows.sort(key=lambda row: row.attempt == lease.attempt)
    if len(rows) > learner.LESSONS_KEPT:
        rows = rows[-learner.LESSONS_KEPT :]
        queries.routines.remove_lessons(tx, *address, but=[row.attempt for row in rows])
    current = _current(tx, *address)
    before = loading.routine_of(tx, current) if current else None
    routine, why_not = _new_routine(rows, facts, before)
    learning = replace(queries.routines.learning(tx, *address), why_not=_stored(why_not))
    if routine:
        _add_version(tx, facts, routine, rows, current)
        learning = replace(learning, versions=learning.versions + 1, fruitless=0)
    elif current and before and why_not and not lease.routine and _contradicts(rows, before):
        states.withdraw(tx, current, f"{_CONTRADICTED} {learning.why_not}")
    queries.routines.put_learning(tx, learning)


def _contradicts(rows: Sequence[LessonRow], current: Routine) -> bool:
    """The lessons give no routine. Had the latest arrived sooner, there would have been none."""
    is_enough = len(rows) > learner.LESSONS_NEEDED
    return is_enough and could_replay(current, Lesson.model_validate_json(rows[-1].body))


def _new_routine(
    rows: Sequence[LessonRow], facts: JobFacts, current: Routine | None
) -> tuple[Routine | None, str | None]:
    try:
        routine, why_not = _learned(tuple((row.attempt, row.body) for row in rows), facts.briefing)
        if routine and current:
            return next_version(routine, current, _lesson(rows[-1].attempt, rows[-1].body)), None
    except Exception:
        # The row is done, and its result must be stored whatever becomes of its lesson.
        log.exception("could not learn a routine", job=rows[-1].job)
        return None, _LEARNER_FAILED
    return routine, why_not


@lru_cache(maxsize=1)
def _learned(lessons: _Lessons, briefing: Briefing) -> tuple[Routine | None, str | None]:
    """A routine, or why there is none."""
    try:
        learned = learner.learn([_lesson(*each) for each in lessons], briefing, _time_limit())
    except TimeoutError:
        return None, _TOO_SLOW
    return learned.routine, None if learned.routine else learned.why_not


def _lesson(attempt: int, body: str) -> Lesson:
    return Lesson.model_validate_json(body).model_copy(update={"attempt": attempt})


def _body_of(lesson: Lesson) -> str | None:
    """None if it is too large."""
    body = lesson.model_dump_json(exclude_defaults=True)
    return body if len(body.encode()) <= MAX_BYTES else None


def _time_limit() -> Callable[[], None]:
    """The row's ending waits meanwhile. In CPU time, which a busy machine does not use up."""
    deadline = time.thread_time() + _LEARNING_S

    def tick() -> None:
        if time.thread_time() > deadline:
            raise TimeoutError

    return tick


def _add_version(
    tx: Transaction,
    facts: JobFacts,
    routine: Routine,
    rows: Sequence[LessonRow],
    current: RoutineRow | None,
) -> None:
    job, body = rows[-1].job, routine.model_dump_json()
    baseline_usd, baseline_s = _baseline(tx, rows)
    new = RoutineRow(
        job=job,
        number=queries.routines.last_number(tx, job) + 1,
        behaviour=facts.behaviour,
        digest=digest_of(body),
        lessons=len(rows),
        baseline_usd=baseline_usd,
        baseline_s=baseline_s,
        created_at=tx.wall,
        state=RoutineState.PROPOSED,
        changed_at=tx.wall,
    )
    if current and current.state == RoutineState.PROPOSED:
        states.move(tx, current, RoutineState.REPLACED)
    queries.routines.add(tx, new, body)
    recording.routine_changed(tx, "learned")
    if facts.replay == "auto":
        states.activate(tx, new)
    else:
        states.move(tx, new, RoutineState.PROPOSED)


def _baseline(tx: Transaction, rows: Sequence[LessonRow]) -> tuple[float, float]:
    """What a row takes with no routine. Rescues took less, so they pass their version's on."""
    alone = [row for row in rows if row.routine is None]
    if not alone and (older := queries.routines.version(tx, rows[-1].job, rows[-1].routine or 0)):
        return older.baseline_usd, older.baseline_s
    return fmean(row.cost_usd for row in alone), fmean(row.duration_s for row in alone)


def _current(tx: Transaction, job: int, behaviour: str) -> RoutineRow | None:
    """The one that is proposed, or else the active one."""
    found = (queries.routines.in_state(tx, job, behaviour, state) for state in states.IN_USE)
    return next(filter(None, found), None)


def _facts_if_teaching(tx: Transaction, lease: LeaseRow, task: TaskRow) -> JobFacts | None:
    was_replayed = lease.replayed_steps and lease.hand_over in (None, HandOverCause.CHECK)
    if not lease.teaches or was_replayed or (facts := _facts_if_wanted(tx, lease, task)) is None:
        return None
    learning = queries.routines.learning(tx, lease.job, facts.behaviour)
    return None if policy.why_stopped(learning) else facts


def _facts_if_wanted(tx: Transaction, lease: LeaseRow, task: TaskRow) -> JobFacts | None:
    """None if the job has been edited meanwhile, so that no other row could use the lesson."""
    job, batch = queries.jobs.get(tx, lease.job), queries.batches.get(tx, lease.batch)
    own = loading.facts_of(tx, job.key, task.version)
    newest = loading.newest_facts(tx, job, batch.version)
    # An edit of the site does not reach the rows that were meant for the old one.
    is_outdated = own.behaviour != newest.behaviour and own.site == newest.site
    if is_outdated or newest.replay == "off" or own.behaviour != lease.behaviour:
        return None
    return own._replace(replay=newest.replay)


def _stored(sentence: str | None) -> str | None:
    # PostgreSQL stores no NUL.
    return sentence[:_SENTENCE_CHARS].replace("\0", "\ufffd") if sentence else None
