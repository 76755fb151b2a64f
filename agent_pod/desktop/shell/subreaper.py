"""The program that stands above a shell and adopts whatever the shell leaves behind.

However a job detaches itself, it stays a descendant of the subreaper, which exits only when it has
none left. It writes the shell's exit status on its standard error. It starts for every shell, so it
imports next to nothing.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would load `enum`.
import ctypes
import os
import sys

from agent_pod.desktop.isolation.landlock import keep_signals_inside

_PR_SET_CHILD_SUBREAPER = 36
_PROGRAM_NOT_RUN = 126


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    shell = os.fork()
    if shell == 0:
        _become(sys.argv[1:])
    os.close(0)
    os.close(1)
    for stray in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stray, signal.SIG_IGN)
    while True:
        try:
            child, status = os.wait()
        except ChildProcessError:
            os._exit(0)
        if child == shell:
            code = os.waitstatus_to_exitcode(status)
            os.write(2, b"%d\n" % (code if code >= 0 else 128 - code))


def _become(program: list[str]) -> None:
    try:
        os.setsid()
        os.dup2(1, 2)
        # An ignored signal would stay ignored in every command.
        for number in signal.valid_signals():
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        keep_signals_inside()
        os.execv(program[0], program)
    except Exception as error:
        os.write(2, f"{program[0]} could not be started: {error}\n".encode())
    os._exit(_PROGRAM_NOT_RUN)
