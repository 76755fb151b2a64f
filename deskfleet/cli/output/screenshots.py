"""Gives screenshots, which the fleet stores by content, names that a person can browse."""

import os
import tempfile
from pathlib import Path

from deskfleet.client import Client, FleetError
from deskfleet.filenames import file_name
from deskfleet.private_files import write_file
from deskfleet.schema.api import Approval
from deskfleet.schema.result import Result


def image_type(image: bytes) -> str:
    return "png" if image.startswith(b"\x89PNG") else "jpeg"


def fetch_screen(client: Client, batch: str, task: str, digest: str | None) -> bytes | None:
    """None if there was no screenshot, or retention has deleted it."""
    try:
        return client.file(batch, task, digest) if digest else None
    except FleetError as error:
        if error.status != 404:
            raise
        return None


class Screens:
    """A folder for one batch, with each task's latest screen under the task's id."""

    def __init__(self, client: Client, parent: Path, batch: str) -> None:
        self._client = client
        self._batch = batch
        self.folder = parent / "screens" / file_name(batch)

    def save(self, task: str, digest: str | None) -> Path | None:
        image = fetch_screen(self._client, self._batch, task, digest)
        if image is None:
            return None
        path = self._path(task, image)
        write_file(path, image)
        return path

    def find(self, task: str, digest: str | None) -> Path | None:
        """Leaves the folder as it is: a screen that it lacks goes to a temporary one."""
        image = fetch_screen(self._client, self._batch, task, digest)
        if image is None:
            return None
        path = self._path(task, image)
        if not (os.access(path, os.R_OK) and path.read_bytes() == image):
            path = Path(tempfile.mkdtemp(prefix="deskfleet-"), path.name)
            write_file(path, image)
        return path

    def save_asked(self, approval: Approval) -> Path | None:
        return self.save(approval.task, approval.screenshot)

    def save_last(self, result: Result) -> None:
        if result.attempts and not self._is_current(result):
            self.save(result.id, self._client.record(self._batch, result.id).screenshot)

    def _path(self, task: str, image: bytes) -> Path:
        return self.folder / f"{file_name(task)}.{image_type(image)}"

    def _is_current(self, result: Result) -> bool:
        """Spares a batch that carries on from fetching thousands of screens again."""
        path = self.folder / f"{file_name(result.id)}.png"
        ended = result.finished_at
        return ended is not None and path.exists() and path.stat().st_mtime > ended.timestamp()
