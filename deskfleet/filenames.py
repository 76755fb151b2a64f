"""Turns a name from a user or a desktop into one that is safe to save under."""

import hashlib
import re

_UNSAFE = re.compile(
    r"""[\x00-\x1f\x7f-\x9f/\\:*?"<>|%] | [. ]$ | ^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_BYTES = 200


def file_name(name: str) -> str:
    """One part of a path on any system. Different names stay different."""
    safe = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name).encode()
    if len(safe) > _LONGEST_BYTES:
        safe = hashlib.sha256(safe).hexdigest()[:16].encode() + b"-" + safe[-150:]
    return safe.decode(errors="ignore")
