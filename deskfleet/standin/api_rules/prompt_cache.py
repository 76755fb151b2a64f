"""The prompt cache: entries are written at breakpoints, and found by looking back from them."""

from dataclasses import dataclass

from deskfleet.schema.result import Tokens
from deskfleet.standin.api_rules.prompt import Prefix, Prompt

_LOOKBACK = 20
_HOUR_S = 3600


@dataclass(frozen=True)
class CacheLookup:
    tokens: Tokens
    entries: list[tuple[bytes, int]]
    """The entries that this request writes or renews, each with its lifetime."""


class PromptCache:
    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[float, int]] = {}
        self._sweep_at = 1000

    def look_up(self, prompt: Prompt, now: float) -> CacheLookup:
        cacheable = [p for p in prompt.prefixes if p.tokens >= prompt.rules.cache_minimum]
        breakpoints = [(index, p.ttl_s) for index, p in enumerate(cacheable) if p.ttl_s]
        found = (self._look_back(cacheable[: index + 1], now) for index, _ in breakpoints)
        hit = max(filter(None, found), key=lambda prefix: prefix.tokens, default=None)
        read = hit.tokens if hit else 0
        hourly = max([read, *(cacheable[i].tokens for i, ttl in breakpoints if ttl == _HOUR_S)])
        written = max([hourly, *(cacheable[index].tokens for index, _ in breakpoints)])
        entries = [(cacheable[index].digest, ttl_s) for index, ttl_s in breakpoints]
        if hit:
            entries.append((hit.digest, self._entries[hit.digest][1]))
        tokens = Tokens(
            cache_read=read,
            cache_write_1h=hourly - read,
            cache_write=written - hourly,
            input=prompt.tokens - written,
        )
        return CacheLookup(tokens, entries)

    def store(self, lookup: CacheLookup, arrived: float) -> None:
        """Called when the response begins. A lifetime counts from the request's arrival."""
        for digest, ttl_s in lookup.entries:
            entry = (arrived + ttl_s, ttl_s)
            self._entries[digest] = max(entry, self._entries.get(digest, entry))
        if len(self._entries) > self._sweep_at:
            self._entries = {key: e for key, e in self._entries.items() if e[0] > arrived}
            self._sweep_at = 2 * len(self._entries) + 1000

    def _look_back(self, prefixes: list[Prefix], now: float) -> Prefix | None:
        for prefix in reversed(prefixes):
            if prefixes[-1].position - prefix.position >= _LOOKBACK:
                break
            if (entry := self._entries.get(prefix.digest)) and entry[0] > now:
                return prefix
        return None
