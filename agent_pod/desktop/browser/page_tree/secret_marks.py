"""In a tree a secret is one private character, so that no cut splits it and no search finds it."""

from collections.abc import Sequence

_FIRST_MARK = 0xE000
_NEAR_CHARS = 1000


def unmarked(text: str, secrets: Sequence[str]) -> str:
    """With each secret exactly as it was typed, which is how the agent finds and masks it."""
    return text.translate(dict(enumerate(secrets, _FIRST_MARK))) if secrets else text


def cut_between_words(text: str, most: int, secrets: Sequence[str]) -> str:
    """Of an unmarked text: at a line's end if one is near, and never within a secret."""
    if len(text) <= most:
        return text
    ends = (text.rfind(gap, max(most - _NEAR_CHARS, 0), most) for gap in "\n ")
    end = next((at for at in ends if at >= 0), most)
    starts = (text.find(each, max(end - len(each) + 1, 0), end + len(each) - 1) for each in secrets)
    return text[: min([end, *(at for at in starts if at >= 0)])]
