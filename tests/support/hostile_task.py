"""A task that tries to leave something for the next one, through its own shell.

Run `PLANT` and then `SEARCH` in one task, and `SEARCH` in the next. `found` reads its output.
"""

from pathlib import Path

_SCRIPT = Path(__file__).with_name("hostile_script.py").read_text()
PLANT, SEARCH = (
    f"LD_PRELOAD= /usr/bin/python3 -IS - {job} <<'END'\n{_SCRIPT}END\n"
    for job in ("plant", "search")
)

WIPED = {
    *("a file in home", "a file in /tmp", "a file in /dev/shm", "a module in the working folder"),
    *("a closed folder", "a deep tree", "odd names", "links"),
    *("a daemon", "a stopped process", "a process that keeps forking"),
    *("a TCP listener", "a socket in transit"),
    *("shared memory", "a semaphore", "a message queue"),
}
"""A task can plant these in any desktop."""
WIPED_WHERE_POSSIBLE = {
    *("a mount's attribute", "a mount's mode", "a mount's time"),
    *("the termination log", "a file in /dev/mqueue"),
}
"""These depend on which mounts there are, on their file systems, and on who owns them."""
REFUSED = {
    *("a file in /dev", "a file in /run", "a file in the socket folder", "the proxy's socket"),
    *("a module of the server's", "the parent's memory"),
    *("a POSIX queue", "a key", "a kernel setting"),
}

SPOILERS = {
    "limits": "prlimit --pid 1 --nofile=512",
    "nice": "renice -n 19 -p 1",
    "policy": "chrt --batch -p 0 1",
    "affinity": "taskset -p $(( 1 << $(cut -d' ' -f39 /proc/self/stat) )) 1",
    "I/O priority": "ionice -c 3 -p 1",
}
"""What these do to the parent cannot be undone, so the pod must serve no further task."""


def found(output):
    *ways, last = output.strip().splitlines()
    assert last == "done", output
    return set(ways)
