"""A wait that ends early, because the program says that it has finished."""

from unittest.mock import AsyncMock

import pytest

from agent_pod.screen import motion
from agent_pod.screen.capture import Capture
from agent_pod.screen.frames import Frame

SIZE = (64, 64)


class DrawnScreen(Capture):
    def __init__(self):
        self.pixels, self.is_busy = bytearray(64 * 64 * 4), False
        super().__init__(self._newest(), lambda: self.is_busy)

    def _newest(self):
        return Frame(bytes(self.pixels), SIZE)

    def draw(self, x=40, y=40):
        self.pixels[(y * 64 + x) * 4] += 1


@pytest.fixture
async def screen(monkeypatch):
    """An action has drawn on it, and the usual wait would never end."""
    monkeypatch.setattr(motion, "QUIET_S", 600)
    screen = DrawnScreen()
    with screen.acting(by_model=True):
        screen.draw()
    yield screen
    screen.close()


async def test_it_asks_again_if_anything_was_drawn_while_it_asked(screen):
    async def answer():
        if has_finished.await_count == 1:
            screen.draw()
        return True

    has_finished = AsyncMock(side_effect=answer)
    assert await screen.rest(None, 60, unless=bool, has_finished=has_finished)
    assert has_finished.await_count == 2


async def test_a_program_that_has_not_finished_gets_the_whole_wait(screen):
    has_finished = AsyncMock(return_value=False)
    assert not await screen.rest(
        None, 60, unless=lambda: has_finished.called, has_finished=has_finished
    )


async def test_one_that_is_computing_is_not_believed(screen):
    screen.is_busy = True
    assert not await screen.rest(None, 0.1, unless=bool, has_finished=AsyncMock(return_value=True))


async def test_a_change_outside_a_box_is_noticed(screen):
    screen.look()
    assert screen.has_changed_only((0, 20, 64, 64))
    screen.draw(y=5)
    screen.look()
    assert not screen.has_changed_only((0, 20, 64, 64))
