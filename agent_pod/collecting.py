"""Bringing back the files that a task's `collect` names. The desktop's word is not trusted."""

from pathlib import PurePosixPath

from agent_pod.attempt import RunningAttempt
from agent_pod.desktop.interface import ActionError, Desktop
from deskfleet import limits
from deskfleet.record import CollectedFile, EventKind

_REFUSALS_SHOWN = 20


def refusal(path: str, size: int, taken: list[CollectedFile]) -> str | None:
    """Why this file cannot join those already taken."""
    parsed = PurePosixPath(path)
    if parsed.is_absolute() or ".." in parsed.parts or not parsed.parts:
        return f"{path} is not inside the home folder."
    if size > limits.FILE_BYTES:
        return f"{path} is larger than {limits.FILE_BYTES // limits.MIB} MiB."
    if len(taken) >= limits.COLLECTED_FILES:
        return f"{path} is past the limit of {limits.COLLECTED_FILES} files."
    if size + sum(file.size for file in taken) > limits.COLLECTED_BYTES:
        return f"{path} is past the limit of {limits.COLLECTED_BYTES // limits.MIB} MiB in all."
    return None


async def collect(
    patterns: list[str], desktop: Desktop, attempt: RunningAttempt, taken: list[CollectedFile]
) -> None:
    """Adds to `taken` as it goes, so that what was stored is kept if time runs out."""
    listing = await desktop.list_files(patterns)
    refusals = list(listing.refused)
    try:
        for path, size in sorted(listing.sizes.items()):
            if problem := refusal(path, size, taken) or await _take(path, desktop, attempt, taken):
                refusals.append(problem)
    finally:
        for sentence in refusals[:_REFUSALS_SHOWN]:
            attempt.note_event(EventKind.COLLECT_REFUSED, sentence)
        if more := refusals[_REFUSALS_SHOWN:]:
            attempt.note_event(EventKind.COLLECT_REFUSED, f"{len(more)} more were left out.")


async def _take(
    path: str, desktop: Desktop, attempt: RunningAttempt, taken: list[CollectedFile]
) -> str | None:
    try:
        content = await desktop.read_file(path)
    except ActionError as error:
        return f"{path} could not be read: {error}"
    if problem := refusal(path, len(content), taken):
        return problem
    taken.append(CollectedFile(path=path, digest=attempt.uploads.add(content), size=len(content)))
    # One file in memory at a time.
    with attempt.clock.stopped():
        await attempt.uploads.down_to(0)
    return None
