"""Decides whether this sandbox may be wiped, and wipes it."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from agent_pod.desktop.isolation import seccomp
from agent_pod.desktop.wipe import inheritance, kernel_objects
from agent_pod.desktop.wipe.errors import WipeError
from agent_pod.desktop.wipe.files import WritablePlaces

_MACHINES_NAMESPACES = {"pid": 0xEFFFFFFC, "ipc": 0xEFFFFFFF}
"""The kernel gives the namespaces that it boots with these inode numbers."""
_ANY_KIND_OF_CHILD = 0x40000000
_KILL_S = 10
_CLEAN_S = 20
_POLL_S = 0.002


class Wiper:
    def __init__(self) -> None:
        """Raises WipeError, and has then signalled and deleted nothing."""
        try:
            _require_own_sandbox()
            self._places = WritablePlaces()
            kernel_objects.require_no_ipc()
            self._listeners = kernel_objects.listeners()
            self._inherited = inheritance.settings()
            seccomp.refuse_keyrings_and_queues()
        except OSError as error:
            raise WipeError(f"its sandbox cannot be examined ({error})") from None

    def wipe(self) -> None:
        """Returns only if the sandbox is as it was before its first task. Raises WipeError."""
        try:
            _require_first_process()
            _end_other_processes()
            if inheritance.settings() != self._inherited:
                raise WipeError("the first process's limits or priorities were changed")
            _in_a_child(
                {
                    "its files could not be put back as they were": self._places.restore,
                    "its System V objects could not be removed": kernel_objects.remove_ipc,
                    "a socket was left open": lambda: kernel_objects.await_only(self._listeners),
                    "a port that the task used is still closing": kernel_objects.require_free_ports,
                }
            )
        except OSError as error:
            raise WipeError(f"the wipe failed ({error.strerror})") from None


def _require_first_process() -> None:
    if os.getpid() != 1 or Path("/proc/self").readlink().name != "1":
        raise WipeError("it is not the first process of its own PID namespace")


def _require_own_sandbox() -> None:
    _require_first_process()
    for kind, inode in _MACHINES_NAMESPACES.items():
        if Path("/proc/self/ns", kind).stat().st_ino == inode:
            raise WipeError(f"it shares the machine's {kind.upper()} namespace")
    # With a capability, a task could change far more than is looked at here.
    if "CapPrm:\t0000000000000000\n" not in Path("/proc/self/status").read_text():
        raise WipeError("it has capabilities")


def _end_other_processes() -> None:
    """Process -1 is every other one in the namespace, at one stroke that no fork escapes."""
    deadline = time.monotonic() + _KILL_S
    while time.monotonic() < deadline:
        try:
            os.kill(-1, signal.SIGKILL)
        except ProcessLookupError:
            if [each.name for each in Path("/proc").glob("[0-9]*")] == ["1"]:
                return
        time.sleep(_POLL_S)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG | _ANY_KIND_OF_CHILD)[0]:
                pass
    raise WipeError("a process could not be ended")


def _in_a_child(steps: dict[str, Callable[[], None]]) -> None:
    """Names are a task's data too, and must not be in the memory that the next server inherits.

    Each key says what it means if its step raises. The child's status is the steps left undone.
    """
    if (child := os.fork()) == 0:
        undone = len(steps)
        try:
            signal.alarm(_CLEAN_S)
            for step in steps.values():
                step()
                undone -= 1
        finally:
            os._exit(undone)
    if undone := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise WipeError(list(steps)[-undone] if undone > 0 else "the wipe did not finish")
