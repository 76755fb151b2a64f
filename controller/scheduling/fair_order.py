"""Which queued tasks start next.

Projects share the pods: the one with the fewest tasks running goes next, and among equals the one
that has waited longest. Within a project, priority comes first. Among equal priorities the batch
with the fewest tasks running goes next, so that a small batch does not wait for a large one to end.
"""

import heapq
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from itertools import count

from controller.config.task_resources import Rules
from controller.holds import kinds
from controller.holds.budgets import LANES_TRIED
from controller.scheduling.admission import Admission
from controller.store import queries, scopes
from controller.store.queries import backlog
from controller.store.queries.backlog import Lane, QueuedTask
from controller.store.schema import DEFAULT_PROJECT, HoldRow
from controller.store.scopes import Scope
from controller.store.transaction import Transaction

_MIN_PAGE = 10
_DUE_HOLDS = 20
_PROBE_CANDIDATES = 20
_PROBE_TURNS = 500


def startable(tx: Transaction, rules: Rules, limit: int) -> list[int]:
    """Keys of queued tasks that could all start now, best first."""
    projects = [row for row in queries.batches.project_counts(tx) if row.queued]
    within: dict[str, Scope] = {row.project: scopes.project(row.project) for row in projects}
    if rules.only_batch:
        only = queries.batches.named(tx, DEFAULT_PROJECT, rules.only_batch)
        within = {DEFAULT_PROJECT: scopes.batch(DEFAULT_PROJECT, only.key)} if only else {}
    if not projects:
        return []
    selection = _Selection(tx, rules, limit)
    heap = [
        (
            row.running + row.waiting,
            row.last_attempt,
            row.project,
            selection.of(within[row.project]),
        )
        for row in projects
        if row.project in within
    ]
    heapq.heapify(heap)
    later = count(max((row.last_attempt for row in projects), default=0) + 1)
    chosen: list[int] = []
    while heap and len(chosen) < limit:
        started, _, project, keys = heapq.heappop(heap)
        if (key := next(keys, None)) is not None:
            chosen.append(key)
            heapq.heappush(heap, (started + 1, next(later), project, keys))
    return chosen


class _Selection:
    """Reads no further into a project's queue than its next task that may start."""

    def __init__(self, tx: Transaction, rules: Rules, limit: int) -> None:
        self._tx = tx
        self._controller = rules.controller
        self._limit = limit
        self._admission = Admission(tx, rules)
        due = queries.holds.due(tx, _DUE_HOLDS)
        self._to_probe = [hold for hold in due if hold.kind in kinds.PROBED_BY_A_TASK]
        self._full = self._admission.full()
        # Known beforehand, so that no page of lanes is filled with tasks that cannot start.
        self._closed = self._full | self._admission.closed_to_all()
        """Scopes in which no more tasks may start, but for probes."""
        self._no_calls: set[Scope] = set()
        """The same, but for rows that replay as well."""
        self._close_to_calls(self._admission.closed_to_calls())

    def of(self, within: Scope) -> Iterator[int]:
        """Each key is taken as it is given. Probes come first."""
        for hold in self._to_probe:
            is_here = hold.project in ("", within.project)
            is_here &= not (hold.batch and within.batch) or hold.batch == within.batch
            if is_here:
                yield from self._probe(within, hold)
        yield from self._unheld(within)

    def _close_to_calls(self, these: Collection[Scope]) -> None:
        (self._no_calls if these and self._spared else self._closed).update(these)

    @cached_property
    def _spared(self) -> dict[int, Scope]:
        """The jobs whose rows may replay."""
        jobs = self._admission.outlooks.jobs_with_routine
        return {job.key: scopes.job(job.project, job.key) for job in jobs}

    def _probe(self, within: Scope, hold: HoldRow) -> Iterator[int]:
        key = None
        if hold.kind in kinds.STOP_CALLS and self._spared:
            # A row that replays is no probe, so such lanes must not crowd out the others.
            key = self._take_probe(within, hold, self._full | {*self._spared.values()})
        if key := key or self._take_probe(within, hold, self._full):
            yield key

    def _take_probe(self, within: Scope, hold: HoldRow, skipped: set[Scope]) -> int | None:
        """A task that met the fault may be its cause, so the lanes and their tasks take turns."""
        admission, turn = self._admission, (hold.probes + 1) % _PROBE_TURNS
        lanes = backlog.unheld_lanes(
            self._tx,
            [within, scopes.of_row(hold)],
            self._controller,
            turn + _PROBE_CANDIDATES,
            skipped=skipped,
            to_probe=True,
        )
        for offset in range(min(len(lanes), _PROBE_CANDIDATES)):
            lap, index = divmod(turn + offset, len(lanes))
            lane = lanes[index]
            tasks = self._candidates(lane, hold, lap + 1)
            if not tasks or hold not in admission.holds_on(lane):
                continue
            task = tasks[lap % len(tasks)]
            if not admission.refusal(lane, task):
                admission.take(lane, task)
                return task.key
        return None

    def _candidates(self, lane: Lane, hold: HoldRow, most: int) -> list[QueuedTask]:
        if not self._admission.outlook(lane).is_free:
            return backlog.next_tasks(self._tx, lane, most)
        free = [] if hold.kind in kinds.STOP_CALLS else backlog.next_free(self._tx, lane, most)
        return free or backlog.next_for_model(self._tx, lane, most)

    def _unheld(self, within: Scope) -> Iterator[int]:
        admission, unread = self._admission, self._lanes(within)
        heap: list[tuple[int, int, int, int, int, Lane, list[QueuedTask] | None]] = []
        arrival = count()

        def push(lane: Lane, tasks: list[QueuedTask] | None) -> None:
            head = tasks[-1].key if tasks else lane.first_task
            place = (lane.rank, admission.started(lane), lane.batch, head, next(arrival))
            heapq.heappush(heap, (*place, lane, tasks))

        ahead, unaffordable = next(unread, None), 0
        while unaffordable < LANES_TRIED:
            while ahead and (not heap or (ahead.rank, 0, ahead.batch) <= heap[0][:3]):
                push(ahead, None)
                ahead = next(unread, None)
            if not heap:
                return
            _, started, *_, lane, tasks = heapq.heappop(heap)
            if not self._closed.isdisjoint(scopes.around(lane)):
                continue
            may_call = self._no_calls.isdisjoint(scopes.around(lane))
            if not (may_call or admission.outlook(lane).is_free):
                continue
            if tasks is None or (tasks[-1].needs_model and not may_call):
                start = tasks[-1].key if tasks else 0
                read = backlog.next_tasks if may_call else partial(backlog.next_free, start=start)
                if tasks := read(self._tx, lane, self._limit)[::-1]:
                    push(lane, tasks)
                continue
            is_free = admission.outlook(lane, tasks[-1]).is_free
            if started != admission.started(lane):
                push(lane, tasks)
            elif held := admission.holds_on(lane, is_free=is_free):
                self._closed.update(map(scopes.of_row, held))
            elif refusal := admission.refusal(lane, tasks[-1]):
                unaffordable += refusal.scope is None
                if refusal.is_for_calls and admission.outlook(lane).is_free:
                    # The rows behind it may replay.
                    self._no_calls.add(refusal.scope or scopes.batch(lane.project, lane.batch))
                    push(lane, tasks)
                elif refusal.scope and refusal.is_for_calls:
                    self._close_to_calls([refusal.scope])
                elif refusal.scope:
                    self._closed.add(refusal.scope)
            else:
                admission.take(lane, task := tasks.pop())
                if tasks:
                    push(lane, tasks)
                yield task.key

    def _lanes(self, within: Scope) -> Iterator[Lane]:
        """At most a page of any one batch, however many lanes it has."""
        most, last = max(_MIN_PAGE, self._limit), None
        while self._closed.isdisjoint([scopes.FLEET, scopes.project(within.project)]):
            page = backlog.unheld_lanes(
                self._tx,
                [within],
                self._controller,
                most,
                after=last,
                skipped=self._closed,
                no_calls=self._no_calls,
                spared=self._spared if self._no_calls else (),
            )
            if len(page) < most:
                yield from page
                return
            cut = (page[-1].rank, page[-1].batch)
            page = [lane for lane in page if (lane.rank, lane.batch) != cut] or page
            yield from page
            last = page[-1]
