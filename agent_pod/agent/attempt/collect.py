"""Bringing back the files that a task's `collect` names. The desktop's word is not trusted."""

from pathlib import PurePosixPath

from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import PARTIAL_SUFFIX, ActionError, Desktop
from deskfleet import limits
from deskfleet.schema.record import CollectedFile, EventKind

_REFUSALS_SHOWN = 30


def refusal(path: str, size: int, taken: list[CollectedFile]) -> str | None:
    """Why this file cannot join those already taken."""
    parsed = PurePosixPath(path)
    if parsed.is_absolute() or ".." in parsed.parts or not parsed.parts:
        return f"{path} is not inside the home folder."
    if parsed.suffix == PARTIAL_SUFFIX:
        return f"{path} is part of a download that did not finish."
    if size > limits.FILE_BYTES:
        return f"{path} is larger than {limits.FILE_BYTES // limits.MIB} MiB."
    if len(taken) >= limits.COLLECTED_FILES:
        return f"{path} is past the limit of {limits.COLLECTED_FILES} files."
    if size + sum(file.size for file in taken) > limits.COLLECTED_BYTES:
        return f"{path} is past the limit of {limits.COLLECTED_BYTES // limits.MIB} MiB in all."
    return None


class Collector:
    """It keeps its lists up as it goes, so that they are true if time runs out."""

    def __init__(self, desktop: Desktop, attempt: RunningAttempt, secrets: Secrets) -> None:
        self._desktop = desktop
        self._attempt = attempt
        self._secrets = secrets
        self.taken: list[CollectedFile] = []
        self.left_out: list[str] = []
        self.unmatched: list[str] = []
        self._unnamed = 0
        self._has_seen_all = True

    @property
    def count(self) -> str | None:
        """How many files were left out, if several."""
        if (total := len(self.left_out) + self._unnamed) < 2:
            return None
        at_least = "" if self._has_seen_all else "At least "
        return f"{at_least}{total:,} files were left out, and {len(self.taken):,} kept."

    def note_count(self) -> None:
        if self.count and (self._unnamed or len(self.left_out) > _REFUSALS_SHOWN):
            self._attempt.note_event(EventKind.COLLECT_REFUSED, self.count)

    async def collect(self, patterns: list[str], *, required: bool = False) -> None:
        listing = await self._desktop.list_files(patterns)
        unmatched = [pattern for pattern in patterns if pattern in listing.unmatched]
        if required and unmatched:
            self.leave_out(f"No file matches {', '.join(map(repr, unmatched))}.")
        else:
            self.unmatched = unmatched
        self._unnamed, self._has_seen_all = listing.more_refused, listing.is_complete
        for sentence in listing.refused:
            self.leave_out(sentence)
        for path, size in sorted(listing.sizes.items()):
            if problem := refusal(path, size, self.taken) or await self._take(path):
                self.leave_out(problem)

    def leave_out(self, sentence: str) -> None:
        self.left_out.append(sentence)
        if len(self.left_out) <= _REFUSALS_SHOWN:
            self._attempt.note_event(EventKind.COLLECT_REFUSED, sentence)

    async def _take(self, path: str) -> str | None:
        try:
            content = await self._desktop.read_file(path)
        except ActionError as error:
            return f"{path} could not be read: {error}"
        if problem := refusal(path, len(content), self.taken):
            return problem
        if name := self._secrets.held_by(content):
            return f"{path} holds the secret {name}; if that is none, take it out of `secrets`."
        files = self._attempt.files
        digest = files.add(content)
        # One file in memory at a time.
        await files.down_to(0)
        if digest in files.not_stored:
            return f"{path} was not stored: {files.not_stored[digest]}"
        self.taken.append(CollectedFile(path=path, digest=digest, size=len(content)))
        return None
