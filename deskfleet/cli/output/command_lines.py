"""Writes the commands that a message suggests, so that they can be pasted."""

import shlex
from collections.abc import Sequence


def command_line(verb: str, names: Sequence[str], flags: str = "") -> str:
    """A name that begins with a dash would be taken for a flag, so such names follow `--`."""
    given, flags = shlex.join(names), flags.strip()
    has_dash = any(name.startswith("-") for name in names)
    words = (flags, "--", given) if has_dash else (given, flags)
    return " ".join(filter(None, ("deskfleet", verb, *words)))


def how_to_start(them: str = "them") -> str:
    """Tasks that a command has queued."""
    served = f"A served fleet starts {them} by itself."
    return f"{served} After `deskfleet run`, run the same file again."
