"""A task's `files` and `collect`, which no path or link can lead out of the home folder.

A path is resolved first, so links within the home folder work. It is then opened one name at a
time without following any link, so swapping one in meanwhile gains nothing.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO

from agent_pod.desktop_protocol.interface import ActionError, Listing
from deskfleet import limits

_MAX_PATHS = 100_000
_MAX_REFUSALS = 20


def write_file(home: Path, path: str, content: bytes, *, executable: bool = False) -> None:
    with _opened(home, path, writing=True) as file:
        if executable:
            os.fchmod(file.fileno(), 0o755)
        file.truncate()
        file.write(content)


def read_file(home: Path, path: str) -> bytes:
    with _opened(home, path) as file:
        content = file.read(limits.FILE_BYTES + 1)
    _check_size(path, len(content))
    return content


def plain_file(home: Path, path: str) -> Path:
    """Where a regular file is, for another program to read. No link may be on the way."""
    if "\0" in path or _place(home, path) not in (None, Path(path).parts):
        raise ActionError(f"{path!r} is a link, or not a plain path within the home folder.")
    with _opened(home, path):
        return home / path


def remove_file(home: Path, path: str) -> None:
    """Whatever has that name goes. A link goes itself, and what it leads to stays."""
    if _place(home, os.path.dirname(path)) is None:  # noqa: PTH120
        raise ActionError(f"{path!r} leads outside the home folder.")
    try:
        (home / path).unlink(missing_ok=True)
    except OSError as error:
        raise ActionError(f"{path!r} cannot be removed: {error.strerror}.") from None


def list_files(home: Path, patterns: list[str]) -> Listing:
    """A pattern is a file, a folder with all that it holds, or a glob of either."""
    sizes: dict[str, int] = {}
    refused: dict[str, None] = {}
    unmatched, is_complete = [], True
    for pattern in patterns:
        try:
            paths = sorted(islice(_matches(home, pattern), _MAX_PATHS))
        except (OSError, ValueError, NotImplementedError, RecursionError) as error:
            refused[f"{pattern!r} cannot be searched: {error}."] = None
            continue
        is_complete &= len(paths) < _MAX_PATHS
        if not paths:
            unmatched.append(pattern)
        for path in paths:
            try:
                if path not in sizes:
                    sizes[path] = _size_within_limits(home, path, sizes)
            except ActionError as error:
                refused[str(error)] = None
    sentences = list(refused)
    return Listing(
        sizes=sizes,
        refused=sentences[:_MAX_REFUSALS],
        more_refused=len(sentences[_MAX_REFUSALS:]),
        is_complete=is_complete,
        unmatched=unmatched,
    )


def _matches(home: Path, pattern: str) -> Iterator[str]:
    # A name such as `report[1].pdf` means itself before it means a glob.
    for match in [home / pattern] if os.path.lexists(home / pattern) else home.glob(pattern):
        path = os.path.relpath(match, home)
        if match.is_dir() and _place(home, path) is not None:
            for folder, folders, files in os.walk(match):
                links = [name for name in folders if Path(folder, name).is_symlink()]
                yield from (os.path.relpath(Path(folder, name), home) for name in files + links)
        else:
            yield path


def _size_within_limits(home: Path, path: str, taken: dict[str, int]) -> int:
    if any("\ud800" <= character <= "\udfff" for character in path):
        raise ActionError(f"{path!r} has a name that is not UTF-8.")
    if len(taken) < limits.COLLECTED_FILES:
        with _opened(home, path) as file:
            size = os.fstat(file.fileno()).st_size
        _check_size(path, size)
        if sum(taken.values()) + size <= limits.COLLECTED_BYTES:
            return size
    raise ActionError(
        f"{path!r} is past the limit of {limits.COLLECTED_FILES} files "
        f"and {limits.COLLECTED_BYTES // limits.MIB} MiB in all."
    )


def _check_size(path: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise ActionError(f"{path!r} is larger than {limits.FILE_BYTES // limits.MIB} MiB.")


def _place(home: Path, path: str) -> tuple[str, ...] | None:
    """The names that lead from the home folder to where the path really is. None if outside."""
    real, real_home = Path(os.path.realpath(home / path)), home.resolve()
    return real.relative_to(real_home).parts if real.is_relative_to(real_home) else None


@contextmanager
def _opened(home: Path, path: str, *, writing: bool = False) -> Iterator[IO[bytes]]:
    names = _place(home, path)
    if names is None:
        raise ActionError(f"{path!r} leads outside the home folder.")
    *folders, name = names or ["."]
    try:
        with ExitStack() as stack:
            folder = os.open(home, os.O_PATH | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            for inner in folders:
                if writing:
                    with suppress(FileExistsError):
                        os.mkdir(inner, dir_fd=folder)
                folder = os.open(inner, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                stack.callback(os.close, folder)
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            flags = os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_WRONLY | os.O_CREAT if writing else 0)
            handle = os.open(name, flags, 0o666, dir_fd=folder)
            stack.callback(os.close, handle)
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                raise ActionError(f"{path!r} is not a regular file.")
            with open(handle, "wb" if writing else "rb", closefd=False) as file:
                yield file
    except OSError as error:
        verb = "written" if writing else "read"
        raise ActionError(f"{path!r} cannot be {verb}: {error.strerror}.") from None
