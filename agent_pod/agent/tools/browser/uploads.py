"""Which files `file_upload` may attach: the task's own `files`, and never a download."""

import posixpath
import re
from collections.abc import Sequence

from agent_pod.agent.tools.base import InvalidCallError

_HOME = re.compile(r"^(~|/home/[^/]+)/")


def checked_paths(given: Sequence[str], allowed: Sequence[str]) -> list[str]:
    """Within the home folder. Raises InvalidCallError."""
    paths = [posixpath.normpath(_HOME.sub("", path)) for path in given]
    if not paths or not set(paths) <= set(allowed):
        raise InvalidCallError(
            f"Only the task's own files can be attached. Give paths from: {', '.join(allowed)}."
        )
    return list(dict.fromkeys(paths))
