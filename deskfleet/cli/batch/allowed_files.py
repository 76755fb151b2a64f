"""Decides which files of this machine a task file may attach, and reads them.

A task file may come from a stranger, and can send what it attaches to a host of its choice.
"""

import errno
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from deskfleet import limits
from deskfleet.cli.errors import CommandError
from deskfleet.taskfiles import TaskFileError

# A data folder is recognised by its contents, since it may belong to another command.
_DATA_FOLDER_FILES = ("admin-token", "deskfleet.db", "controller.log")
_PRIVATE_SETTINGS = ("DESKFLEET_SECRETS_DIR", "DESKFLEET_MCP_FILE", "DESKFLEET_FILES")


class AllowedFiles:
    """The files that the file at `named_in` may attach, checked after resolving symlinks."""

    def __init__(self, named_in: Path, allowed: Sequence[Path]) -> None:
        self._folder = named_in.parent
        # The last two differ where the file is itself a link, as in a mounted ConfigMap.
        self._nearby = [Path.cwd(), _real(self._folder), _real(named_in).parent]
        self._allowed = [_existing(path) for path in allowed]
        self._home = _real("~")
        self._private = [_real(path) for path in map(os.getenv, _PRIVATE_SETTINGS) if path]

    def read(self, source: str) -> bytes:
        # Strict, since a symlink loop would otherwise leave the rest of the path unresolved.
        path = Path(os.path.realpath(self._folder / _expanded(source), strict=True))
        if reason := self._why_refused(path):
            shown = repr(source) if source == str(path) else f"{source!r} ({path})"
            raise TaskFileError(
                f"{shown} {reason}. To attach it, add: "
                f"--allow-files {shlex.quote(str(self._path_to_suggest(path)))}"
            )
        if not path.is_file():
            raise OSError(errno.EINVAL, "Not a regular file")
        with path.open("rb") as file:
            return file.read(limits.FILE_BYTES + 1)

    def _why_refused(self, path: Path) -> str | None:
        if any(
            path.is_relative_to(root) and not self._why_protected(path, root)
            for root in self._allowed
        ):
            return None
        roots = [root for root in (*self._nearby, *self._allowed) if path.is_relative_to(root)]
        if not roots:
            return "is outside the working folder and the folder of the file that names it"
        root = max(roots, key=lambda root: len(root.parts))
        if self._belongs_to_a_fleet(root) and root not in self._allowed:
            return "is among a fleet's own files"
        if reason := self._why_protected(path, root):
            return reason
        if self._contains_home(root) and path.parent != root:
            return f"is in a folder below {root}, which is too broad to open to a task file"
        return None

    def _why_protected(self, path: Path, root: Path) -> str | None:
        """Why `path` is refused even though `root`, which is above it, is allowed."""
        for step in (path, *path.parents)[: len(path.parts) - len(root.parts)]:
            if self._belongs_to_a_fleet(step):
                return "is among a fleet's own files"
            if step.name.startswith("."):
                return "is hidden" if step == path else f"is in the hidden folder {step.name}"
        return None

    def _belongs_to_a_fleet(self, path: Path) -> bool:
        return path in self._private or any(os.path.lexists(path / n) for n in _DATA_FOLDER_FILES)

    def _contains_home(self, folder: Path) -> bool:
        return self._home.is_relative_to(folder)

    def _path_to_suggest(self, path: Path) -> Path:
        """Its folder, so that one flag serves every row, unless that would open far more."""
        folder = path.parent
        too_broad = self._contains_home(folder) or self._belongs_to_a_fleet(folder)
        return path if too_broad or self._why_protected(path, folder) else folder


def _expanded(path: str | Path) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown ~name)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(_expanded(path)))


def _existing(path: Path) -> Path:
    if not _real(path).exists():
        raise CommandError(f"--allow-files: there is no {path}.")
    return _real(path)
