"""Keeps a task from changing this machine's device files, which bubblewrap binds as they are.

The sandbox's user is the fleet's. If that is root, it owns /dev/null, and one `chmod` there would
break the whole machine. A device on a read-only mount still works, but bubblewrap's own read-only
mounts forbid devices. So this file runs before it, as a script, in a mount namespace of its own.
"""

import ctypes
import os
import sys

DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty"))

_NEW_USER, _NEW_MOUNTS = 0x10000000, 0x20000
_READ_ONLY, _REMOUNT, _BIND = 1, 0x20, 0x1000
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC


def before(command: list[str]) -> list[str]:
    """The command, with no variables, and with the devices that this user owns made read-only."""
    owned = [path for path in DEVICES if _is_owned(path)]
    return [sys.executable, "-I", "-S", __file__, *owned, "--", *command] if owned else command


def _is_owned(path: str) -> bool:
    try:
        return os.stat(path).st_uid == os.getuid()  # noqa: PTH116
    except FileNotFoundError:
        return False


def _protect(paths: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.getuid(), os.getgid()
    # With a user namespace, no mount spreads to the machine's, and no privilege is needed.
    _check(libc.unshare(_NEW_USER | _NEW_MOUNTS))
    lines = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, line in lines.items():
        os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), line.encode())
    for path in map(os.fsencode, paths):
        kept = os.statvfs(path).f_flag & _LOCKED_FLAGS
        for flags in (_BIND, _BIND | _REMOUNT | _READ_ONLY | kept):
            _check(libc.mount(path, path, None, ctypes.c_ulong(flags), None))
    # A descriptor that was opened earlier leads to the writable mount.
    for standard in (0, 1):
        if os.path.samestat(os.fstat(standard), os.stat(os.devnull)):  # noqa: PTH116
            os.dup2(os.open(os.devnull, os.O_RDWR), standard)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    end = sys.argv.index("--")
    try:
        _protect(sys.argv[1:end])
    except OSError as error:
        # As bubblewrap would say it, since the remedy is the same.
        sys.exit(f"bwrap: Can't make the devices read-only: {error.strerror}")
    os.execve(sys.argv[end + 1], sys.argv[end + 1 :], {})
