"""Decides which files of this machine a task file may attach, and reads them.

A task file may come from a stranger, and can send what it attaches to a host of its choice.
"""

import errno
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from deskfleet import limits
from deskfleet.cli.output.terminal import SetupError
from deskfleet.taskfiles import TaskFileError

# A data folder is known by what it holds, since it may be another command's.
_IN_A_DATA_FOLDER = ("admin-token", "deskfleet.db", "controller.log")
_PRIVATE_SETTINGS = ("DESKFLEET_SECRETS_DIR", "DESKFLEET_MCP_FILE", "DESKFLEET_FILES")


class LocalFiles:
    """The files that the file at `named_in` may attach, judged with links resolved."""

    def __init__(self, named_in: Path, allowed: Sequence[Path]) -> None:
        self._folder = named_in.parent
        # The last two differ where the file is itself a link, as in a mounted ConfigMap.
        self._near = [Path.cwd(), _real(self._folder), _real(named_in).parent]
        self._allowed = [_existing(path) for path in allowed]
        self._home = _real("~")
        self._private = [_real(path) for path in map(os.getenv, _PRIVATE_SETTINGS) if path]

    def read(self, source: str) -> bytes:
        # Strictly, since a loop of links would else leave the rest of the path unresolved.
        path = Path(os.path.realpath(self._folder / _expanded(source), strict=True))
        if objection := self._objection(path):
            shown = repr(source) if source == str(path) else f"{source!r} ({path})"
            raise TaskFileError(
                f"{shown} {objection}. To attach it, add: "
                f"--allow-files {shlex.quote(str(self._to_allow(path)))}"
            )
        if not path.is_file():
            raise OSError(errno.EINVAL, "Not a regular file")
        with path.open("rb") as file:
            return file.read(limits.FILE_BYTES + 1)

    def _objection(self, path: Path) -> str | None:
        if any(path.is_relative_to(top) and not self._kept(path, top) for top in self._allowed):
            return None
        tops = [top for top in (*self._near, *self._allowed) if path.is_relative_to(top)]
        if not tops:
            return "is outside the working folder and the folder of the file that names it"
        top = max(tops, key=lambda top: len(top.parts))
        if self._is_fleets(top) and top not in self._allowed:
            return "is among a fleet's own files"
        if objection := self._kept(path, top):
            return objection
        if self._is_wide(top) and path.parent != top:
            return f"is in a folder below {top}, which holds too much to be open to a task file"
        return None

    def _kept(self, path: Path, top: Path) -> str | None:
        """Why `path` stays closed even though `top`, which is above it, is open."""
        for step in (path, *path.parents)[: len(path.parts) - len(top.parts)]:
            if self._is_fleets(step):
                return "is among a fleet's own files"
            if step.name.startswith("."):
                return "is hidden" if step == path else f"is in the hidden folder {step.name}"
        return None

    def _is_fleets(self, path: Path) -> bool:
        return path in self._private or any(os.path.lexists(path / n) for n in _IN_A_DATA_FOLDER)

    def _is_wide(self, folder: Path) -> bool:
        return self._home.is_relative_to(folder)

    def _to_allow(self, path: Path) -> Path:
        """Its folder, so that one flag serves every row, unless that would open far more."""
        folder = path.parent
        alone = self._kept(path, folder) or self._is_wide(folder) or self._is_fleets(folder)
        return path if alone else folder


def _expanded(path: str | Path) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown ~name)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(_expanded(path)))


def _existing(path: Path) -> Path:
    if not _real(path).exists():
        raise SetupError(f"--allow-files: there is no {path}.")
    return _real(path)
