"""In a tree a secret is one private character, so that no cut splits it and no search finds it."""

from collections.abc import Sequence

_FIRST_MARK = 0xE000


def unmarked(text: str, secrets: Sequence[str]) -> str:
    """With each secret exactly as it was typed, which is how the agent finds and masks it."""
    return text.translate(dict(enumerate(secrets, _FIRST_MARK))) if secrets else text
