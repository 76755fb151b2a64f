"""Makes files and folders that only their owner can read, whatever the umask."""

import os
from pathlib import Path
from typing import BinaryIO, Literal


def make_folder(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, it gives the mode to the parents that it makes too."""
    if not folder.parent.exists():
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def open_file(path: Path, mode: Literal["wb", "xb", "ab"] = "wb") -> BinaryIO:
    """A file that exists keeps its mode."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def write_file(path: Path, content: bytes) -> None:
    make_folder(path.parent)
    with open_file(path) as file:
        file.write(content)
