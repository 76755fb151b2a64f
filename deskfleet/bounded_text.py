"""Cutting a text, and saying so."""

_MARK_CHARS = 40


def cut(text: str, most: int, whole: int = 0) -> str:
    """`whole` is its length before any earlier cut.

    The agent knows this mark, and takes out what the cut has left of a secret.
    """
    more = max(whole, len(text)) - most
    # A page's text may hold half of a surrogate pair, which cannot be sent.
    kept = text[:most].encode(errors="replace").decode()
    return f"{kept}[... {more:,} more characters]" if more > 0 else kept


def cut_to(chars: int, text: str) -> str:
    """Within `chars`, the mark of the cut included."""
    return text if len(text) <= chars else cut(text, chars - _MARK_CHARS)
