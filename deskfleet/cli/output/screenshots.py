"""Saves screenshots, which the fleet stores by content hash, under names that are easy to find."""

import os
import tempfile
from pathlib import Path

from deskfleet import saved_screens
from deskfleet.client import Client, FleetError
from deskfleet.filenames import file_name
from deskfleet.private_files import write_file
from deskfleet.schema.api import Approval
from deskfleet.schema.result import Result


def image_type(image: bytes) -> str:
    return "png" if image.startswith(b"\x89PNG") else "jpeg"


def fetch_screenshot(client: Client, batch: str, task: str, digest: str | None) -> bytes | None:
    """None if there was no screenshot, or retention has deleted it."""
    try:
        return client.file(batch, task, digest) if digest else None
    except FleetError as error:
        if error.status != 404:
            raise
        return None


class ScreenshotFolder:
    """A folder for one batch, with each task's latest screenshot under the task's id."""

    def __init__(self, client: Client, parent: Path, batch: str) -> None:
        self._client = client
        self._batch = batch
        self.folder = saved_screens.folder_of(parent, batch)

    def save(self, task: str, digest: str | None, *, read_only: bool = False) -> Path | None:
        """With `read_only`, a screenshot that the folder lacks goes to a temporary one."""
        image = fetch_screenshot(self._client, self._batch, task, digest)
        if image is None:
            return None
        path = self.folder / f"{file_name(task)}.{image_type(image)}"
        if read_only:
            if os.access(path, os.R_OK) and path.read_bytes() == image:
                return path
            path = Path(tempfile.mkdtemp(prefix="deskfleet-"), path.name)
        write_file(path, image)
        return path

    def save_for_approval(self, approval: Approval) -> Path | None:
        return self.save(approval.task, approval.screenshot)

    def save_last(self, result: Result) -> None:
        if result.attempts and not self._is_current(result):
            self.save(result.id, self._client.record(self._batch, result.id).screenshot)

    def _is_current(self, result: Result) -> bool:
        """Saves a continued batch from fetching thousands of screenshots again."""
        path = self.folder / f"{file_name(result.id)}.png"
        ended = result.finished_at
        return ended is not None and path.exists() and path.stat().st_mtime > ended.timestamp()
