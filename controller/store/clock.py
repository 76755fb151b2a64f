"""The fleet's clock, which every stored deadline and interval is counted on.

The wall clock, which is the database's, can be set back or forward, and it runs on through an
outage. The fleet's clock is stored as how far it is behind the wall clock, and each write moves it
on by the time since the last write of any controller, with three exceptions:

- It never goes back.
- It goes no further than this controller's monotonic clock has gone.
- Controllers write all the time, so a long gap is an outage, and only its start counts. A loaded
  database, with one such gap after another, slows the clock down but cannot stop it.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlalchemy import insert, select, update

from controller.store.runners import StatementRunner
from controller.store.schema import fleet_state

STATE_NAME = "clock"
# Unlike CLOCK_MONOTONIC, it counts the time for which the machine was asleep.
_MONOTONIC = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
# The two clocks are not read at the same instant.
_TOLERANCE_S = 0.1
_IS_CLOCK = fleet_state.c.name == STATE_NAME
_GET, _CHANGE = select(fleet_state.c.value).where(_IS_CLOCK), update(fleet_state).where(_IS_CLOCK)
_ADD = insert(fleet_state).values(name=STATE_NAME)


@dataclass(frozen=True)
class Reading:
    """The names of its fields are stored data."""

    wall: float
    behind_s: float = 0
    outages_s: float = 0
    """How long the clock has stood still in all. The rest of `behind_s` is the wall's steps."""
    resumed_at: float = 0
    """When the last outage ended."""

    @property
    def now(self) -> float:
        return self.wall - self.behind_s

    @property
    def with_outages(self) -> float:
        """For what goes on outside the fleet, such as the refill of an account's rate limits."""
        return self.now + self.outages_s

    def advance(self, wall: float, most_s: float, longest_gap_s: float) -> "Reading":
        """`most_s` is the most time that can have passed since this reading."""
        shown_s = wall - self.wall
        passed_s = max(0.0, shown_s if shown_s <= most_s + _TOLERANCE_S else most_s)
        counted_s = min(passed_s, longest_gap_s)
        return Reading(
            wall,
            self.behind_s + (shown_s - counted_s),
            self.outages_s + (passed_s - counted_s),
            self.now + counted_s if counted_s < passed_s else self.resumed_at,
        )

    def no_earlier_than(self, other: "Reading") -> "Reading":
        behind_s = self.wall - max(self.now, other.now)
        outages_s = max(self.with_outages, other.with_outages) - (self.wall - behind_s)
        return replace(self, behind_s=behind_s, outages_s=outages_s)


class FleetClock:
    """One controller's access to it. Tests stand in for the `wall` and `monotonic` clocks."""

    def __init__(
        self,
        wall: Callable[[], float] | None = None,
        monotonic: Callable[[], float] = lambda: time.clock_gettime(_MONOTONIC),
        longest_gap_s: float = 2.0,
    ) -> None:
        self.wall = wall
        self.monotonic = monotonic
        self.longest_gap_s = longest_gap_s
        self._ahead_of_monotonic_s = math.inf
        """As of this controller's last write."""

    def move_on(
        self, runner: StatementRunner, last: Reading | None, wall: float, monotonic: float
    ) -> Reading:
        """The caller holds the write lock."""
        reading = self.read(last, wall, monotonic)
        runner.run(_CHANGE if last else _ADD, [{"value": vars(reading)}])
        self._ahead_of_monotonic_s = reading.with_outages - monotonic
        return reading

    def read(self, last: Reading | None, wall: float, monotonic: float) -> Reading:
        if last is None:
            return Reading(wall)
        most_s = monotonic + self._ahead_of_monotonic_s - last.with_outages
        return last.advance(wall, most_s, self.longest_gap_s)


def ask_for_last_reading(runner: StatementRunner) -> Callable[[], Reading | None]:
    """Only a call of what it gives waits for the database."""
    reply = runner.run(_GET)
    return lambda: Reading(**stored) if (stored := reply.scalar()) else None
