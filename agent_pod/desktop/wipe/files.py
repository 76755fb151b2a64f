"""The places that a task can write: finding them, and putting them back as they were.

Only a place that is a mount of its own, and was empty before the first task, is ever emptied. So
nothing is deleted that a task did not make. If anything else can be written, there is no wipe.
"""

import contextlib
import errno
import fcntl
import os
import re
import stat
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from agent_pod.desktop.wipe.errors import WipeError

_SCRATCH = (Path("/tmp"), Path("/dev/shm"), Path("/dev/mqueue"), Path("/dev/termination-log"))
"""With the home folder. Kubernetes adds the last two to every container."""
_PROC = Path("/proc")
_GET_FLAGS = 0x80086601
_LAYOUT_FLAGS = 0x10081000
"""ext4 sets these by itself as a folder grows."""


class _Attributes(NamedTuple):
    mode: int
    owner: tuple[int, int]
    extended: dict[str, bytes]
    flags: int


class WritablePlaces:
    def __init__(self) -> None:
        """Raises WipeError or OSError."""
        self._mounts = _mount_points()
        writable = [each for each in self._mounts if _is_on_writable_mount(each)]
        for path in (Path("/"), _PROC / "sys"):
            if _is_on_writable_mount(path):
                raise WipeError(f"{path} is not mounted read-only")
        scratch = {Path.home(), *_SCRATCH}.intersection(writable)
        # The folders that lead to a mount within a place stay, and are places themselves.
        self._places = sorted(
            scratch.union(*(self._folders_above(mount, scratch) for mount in self._mounts))
        )
        self._kept = {*self._places, *self._mounts}
        for place in self._places:
            if not self._is_empty(place):
                raise WipeError(f"{place} was not empty at the start")
        others = [
            path
            for mount in set(writable) - scratch - {_PROC}
            for path in _within(mount, self._mounts)
        ]
        for path in others:
            if _can_hold_data(path):
                raise WipeError(f"{path} can be written, and is not among the places that it wipes")
        self._attributes = {path: _attributes(path) for path in (*self._places, *others, _PROC)}

    def restore(self) -> None:
        """No other process may be alive. Raises WipeError or OSError."""
        # A task can move a mount by renaming a folder above it, and no deletion may enter one.
        if _mount_points() != self._mounts:
            raise WipeError("a mount has moved")
        for place in self._places:
            _restore_attributes(place, self._attributes[place])
            if place.is_dir():
                _delete(place, self._left_in(place))
            else:
                os.truncate(place, 0)
        if not all(map(self._is_empty, self._places)):
            raise WipeError("a file is left")
        if any(_attributes(path) != before for path, before in self._attributes.items()):
            raise WipeError("a file's attributes have changed")
        for place in self._places:
            os.utime(place)

    def _folders_above(self, mount: Path, scratch: Collection[Path]) -> list[Path]:
        for depth, folder in enumerate(mount.parents):
            if folder in self._mounts:
                return list(mount.parents[:depth]) if folder in scratch else []
        return []

    def _left_in(self, folder: Path) -> list[str]:
        return [path.name for path in folder.iterdir() if path not in self._kept]

    def _is_empty(self, place: Path) -> bool:
        return not (self._left_in(place) if place.is_dir() else place.stat().st_size)


def _mount_points() -> list[Path]:
    def unescaped(word: bytes) -> bytes:
        return re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), word)

    lines = (_PROC / "self/mountinfo").read_bytes().splitlines()
    return [Path(os.fsdecode(unescaped(line.split(b" ")[4]))) for line in lines]


def _is_on_writable_mount(path: Path) -> bool:
    try:
        return not os.statvfs(path).f_flag & os.ST_RDONLY
    except FileNotFoundError:
        return False  # A later mount covers it.


def _within(path: Path, mounts: Collection[Path]) -> Iterator[Path]:
    yield path
    if stat.S_ISDIR(path.lstat().st_mode):
        for each in path.iterdir():
            if each not in mounts:
                yield from _within(each, mounts)


def _can_hold_data(path: Path) -> bool:
    found = path.lstat()
    # Only the kernel makes files in /dev/pts, whoever owns it.
    if stat.S_ISCHR(found.st_mode) or path == Path("/dev/pts"):
        return False
    return found.st_uid == os.getuid() or (not path.is_symlink() and os.access(path, os.W_OK))


def _attributes(path: Path) -> _Attributes:
    found = path.lstat()
    flags = 0
    if stat.S_ISDIR(found.st_mode):
        folder = os.open(path, os.O_RDONLY)
        with contextlib.suppress(OSError):  # Not every file system has flags.
            flags = int.from_bytes(fcntl.ioctl(folder, _GET_FLAGS, bytes(8))[:4], sys.byteorder)
        os.close(folder)
    extended = {name: os.getxattr(path, name, follow_symlinks=False) for name in _names(path)}
    return _Attributes(
        found.st_mode, (found.st_uid, found.st_gid), extended, flags & ~_LAYOUT_FLAGS
    )


def _names(path: Path) -> list[str]:
    """Of its extended attributes, which include its access control lists."""
    try:
        return os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []


def _restore_attributes(place: Path, before: _Attributes) -> None:
    if place.stat().st_mode != before.mode:
        place.chmod(stat.S_IMODE(before.mode))
    for name in set(_names(place)) - set(before.extended):
        os.removexattr(place, name)


def _delete(folder: Path, names: list[str]) -> None:
    """A tree may be deeper than any path, stack or table of descriptors, so this walks into it."""
    os.chdir(folder)
    levels = [names]
    while levels != [[]]:
        if not levels[-1]:
            levels.pop()
            os.chdir("..")
            Path(levels[-1].pop()).rmdir()
        elif stat.S_ISDIR((path := Path(levels[-1][-1])).lstat().st_mode):
            path.chmod(0o700)
            os.chdir(path)
            levels.append([each.name for each in Path().iterdir()])
        else:
            path.unlink()
            levels[-1].pop()
