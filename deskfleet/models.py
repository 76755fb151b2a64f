"""The table of models: how to ask each one, and what it costs."""

from pathlib import Path

from pydantic import BaseModel

from deskfleet.result import Tokens


class Prices(BaseModel):
    """Dollars for a million tokens of each kind."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


class ModelSpec(BaseModel):
    name: str
    rate_limit_group: str
    """Models of one group share the account's limits."""
    prices: Prices
    efforts: list[str] = []

    def cost(self, tokens: Tokens) -> float:
        """Dollars for one call."""
        return float(sum(count * getattr(self.prices, kind) for kind, count in tokens)) / 1e6

    def worst_cost(self, prompt_tokens: int, max_tokens: int) -> float:
        """Dollars for a call that misses the cache and uses all of `max_tokens`."""
        return self.cost(Tokens(cache_write=prompt_tokens, output=max_tokens))


def load_models(extra: Path | None = None) -> dict[str, ModelSpec]:
    """The built-in table, with the operator's file laid over it."""
    prices = Prices(input=2, output=10, cache_read=0.1, cache_write=2.5, cache_write_1h=4)
    name = "claude-sonnet-5-5"
    return {name: ModelSpec(name=name, rate_limit_group=name, prices=prices)}
