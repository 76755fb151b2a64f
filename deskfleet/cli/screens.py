"""Gives screenshots, which the fleet stores by content, names that a person can browse."""

from pathlib import Path

from deskfleet.api import Approval
from deskfleet.client import Client, FleetError
from deskfleet.filenames import file_name
from deskfleet.result import Result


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
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.folder / f"{file_name(task)}.{image_type(image)}"
        path.write_bytes(image)
        return path

    def save_asked(self, approval: Approval) -> Path | None:
        return self.save(approval.task, approval.screenshot)

    def save_last(self, result: Result) -> None:
        if result.attempts and not self._is_current(result):
            self.save(result.id, self._client.record(self._batch, result.id).screenshot)

    def _is_current(self, result: Result) -> bool:
        """Spares a batch that carries on from fetching thousands of screens again."""
        path = self.folder / f"{file_name(result.id)}.png"
        ended = result.finished_at
        return ended is not None and path.exists() and path.stat().st_mtime > ended.timestamp()
