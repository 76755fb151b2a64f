"""An event loop whose clock jumps to the next timer, so that hours pass in no time."""

import asyncio
import selectors


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.moment = 0.0
        loop = self

        class Jumping(selectors.DefaultSelector):
            def select(self, timeout=None):
                assert timeout is not None, "everything waits, and no timer is set"
                loop.moment += timeout
                return super().select(0)

        super().__init__(Jumping())

    def time(self):
        return self.moment


def freeze(seconds):
    """As SIGSTOP does: time passes, and nothing runs."""
    asyncio.get_running_loop().moment += seconds


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)
