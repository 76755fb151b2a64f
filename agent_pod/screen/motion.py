"""Which changes on the screen an action caused, and which go on by themselves.

A spinner or a video never rests, so waiting for it would hold up every step. A tile is *restless*
once it keeps changing with no action under way, or has outlasted a wait. An action's wait ignores
the tiles that were restless when it began.
"""

import math
from collections import deque

from agent_pod.screen.frames import Tile

QUIET_S = 0.07
"""How long pixels must rest: four frames, and a little."""
DRAWN_S = 0.034
"""How long they must rest if the program is known to have nothing left to do: two frames."""
FIRST_CHANGE_S = 0.5
"""How long an action may take to change anything."""
ANSWER_DRAWN_S = 0.25
"""How long an answer from the network may take to change anything."""

_HEARD_LATE_S = 0.017
"""A page may have drawn an answer just before the news of its end comes."""
_MEMORY_S = 2.0
_STOPPED_S = 0.5
_RESTLESS_CHANGES = 3


class Motion:
    def __init__(self) -> None:
        self._unprompted: deque[tuple[float, set[Tile]]] = deque()
        self._prompted: deque[tuple[float, set[Tile]]] = deque()
        self._ignored: set[Tile] = set()
        self._acting = False
        self._input_ended = -math.inf
        self._last_change: float | None = None
        self.touched: set[Tile] = set()
        """What has changed since the action began."""

    @property
    def ignores_some(self) -> bool:
        return bool(self._ignored)

    def note(self, now: float, tiles: set[Tile]) -> None:
        own = tiles - self._ignored if self._acting else set()
        if own:
            self._last_change = now
            self.touched |= own
        for history, changed in ((self._prompted, own), (self._unprompted, tiles - own)):
            if changed:
                history.append((now, changed))
            while history and history[0][0] < now - _MEMORY_S:
                history.popleft()

    def begin_action(self, now: float) -> None:
        self._ignored = self.restless(now)
        self._prompted.clear()
        self._acting, self._last_change, self.touched = True, None, set()

    def end_input(self, now: float) -> None:
        self._input_ended = now

    def end_action(self, *, settled: bool) -> None:
        self._acting = False
        if not settled:
            both = [*self._unprompted, *self._prompted]
            self._unprompted = deque(sorted(both, key=lambda change: change[0]))
        self._prompted.clear()

    def rests_at(self, answered: float | None) -> float:
        """When the screen counts as settled, if nothing more changes."""
        if self._last_change is None:
            return max(self._input_ended + FIRST_CHANGE_S, (answered or 0) + ANSWER_DRAWN_S)
        if answered is not None and answered > self._last_change:
            return max(answered + ANSWER_DRAWN_S, self._input_ended + QUIET_S)
        return max(self._last_change, self._input_ended) + QUIET_S

    def drawn_at(self, answered: float | None) -> float:
        """When all that a program has done so far is on the screen, if nothing more changes."""
        changed, answered = self._last_change, answered or -math.inf
        # An answer that has drawn nothing may leave that to a message from its server.
        if changed is None or answered > changed + _HEARD_LATE_S:
            return math.inf
        return max(changed, self._input_ended, answered) + DRAWN_S

    def restless(self, now: float) -> set[Tile]:
        """Patches that have changed again and again, and have not stopped."""
        history = [change for change in self._unprompted if change[0] >= now - _MEMORY_S]
        if len(history) < _RESTLESS_CHANGES or history[-1][0] < now - _STOPPED_S:
            return set()
        # A spinner's dot visits each tile seldom, so count a tile's neighbours as its own.
        seen: list[set[Tile]] = [set() for _ in range(_RESTLESS_CHANGES)]
        for _, tiles in history:
            near = tiles if len(tiles) > 200 else _with_neighbours(tiles)
            for times in reversed(range(1, _RESTLESS_CHANGES)):
                seen[times] |= seen[times - 1] & near
            seen[0] |= near
        return _with_neighbours(seen[-1] & set().union(*(tiles for _, tiles in history)))


def _with_neighbours(tiles: set[Tile]) -> set[Tile]:
    wide = {(column + step, row) for column, row in tiles for step in (-1, 0, 1)}
    return {(column, row + step) for column, row in wide for step in (-1, 0, 1)}
