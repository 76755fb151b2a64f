"""What the API accepts and charges for each model.

Kept separate from `schema.models` on purpose: a mistake in either table then fails a test.
"""

import re
from dataclasses import dataclass, replace

from deskfleet.schema.result import Tokens
from deskfleet.standin.api_rules.errors import ApiError

TOOLSET = "computer_toolset_20260801"
BROWSER_TOOLSET = "browser_toolset_20260801"
COMPUTER_2025_11 = "computer_20251124"
COMPUTER_2025_01 = "computer_20250124"


BODY_BYTES = 128_000_000


@dataclass(frozen=True)
class ModelRules:
    prices: tuple[float, float, float]
    """Dollars for a million tokens: input, cache read, output."""
    computer_tools: tuple[str, ...] = (TOOLSET,)
    thinking_types: tuple[str, ...] = ("adaptive",)
    thinks_by_default: bool = True
    efforts: tuple[str, ...] = ("low", "medium", "high", "xhigh", "max")
    has_browser: bool = True
    browser_tokens: int = 6610
    """Of the browser toolset's default members."""
    forces_tools: bool = False
    binds_thinking: bool = True
    takes_system_messages: bool = True
    takes_prefill: bool = False
    cache_minimum: int = 512
    context: int = 1_000_000
    max_output: int = 128_000
    image_edge: int = 2576
    image_tokens: int = 4784
    long_prompt_above: int | None = None
    """A prompt longer than this pays five times the prices."""
    shared_limits: str | None = None

    @property
    def image_count(self) -> int:
        return 600 if self.context > 200_000 else 100

    def has_tool(self, kind: str) -> bool:
        if kind.startswith("computer_"):
            return kind in self.computer_tools
        return self.has_browser or kind != BROWSER_TOOLSET

    def cost(self, tokens: Tokens) -> float:
        fresh, read, output = self.prices
        dollars = (
            fresh * (tokens.input + 1.25 * tokens.cache_write + 2 * tokens.cache_write_1h)
            + read * tokens.cache_read
            + output * tokens.output
        ) / 1e6
        return (
            dollars * 5
            if self.long_prompt_above and tokens.prompt > self.long_prompt_above
            else dollars
        )


_BOTH_TOOLS = (TOOLSET, COMPUTER_2025_11)
_OPTIONAL = ("adaptive", "disabled")
_FABLE_5_1 = ModelRules((10, 0.25, 50), _BOTH_TOOLS)
_OPUS_5 = ModelRules((5, 0.5, 25), _BOTH_TOOLS, _OPTIONAL, forces_tools=True, binds_thinking=False)
_OPUS_4_8 = replace(_OPUS_5, thinks_by_default=False, cache_minimum=1024, shared_limits="opus-4")
_OPUS_4_7 = replace(
    _OPUS_4_8,
    computer_tools=(COMPUTER_2025_11,),
    has_browser=False,
    cache_minimum=2048,
    takes_system_messages=False,
)
_OPUS_4_6 = replace(
    _OPUS_4_7,
    thinking_types=(*_OPTIONAL, "enabled"),
    efforts=("low", "medium", "high", "max"),
    cache_minimum=4096,
    image_edge=1568,
    image_tokens=1568,
)
_OPUS_4_5 = replace(
    _OPUS_4_6,
    thinking_types=("enabled", "disabled"),
    efforts=("low", "medium", "high"),
    takes_prefill=True,
    context=200_000,
    max_output=64_000,
)
_HAIKU_4_5 = replace(
    _OPUS_4_5,
    prices=(1, 0.1, 5),
    computer_tools=(COMPUTER_2025_01,),
    efforts=(),
    shared_limits=None,
)

MODELS = {
    "claude-sonnet-5-6": ModelRules((2, 0.1, 10)),
    "claude-sonnet-5-5": ModelRules((2, 0.1, 10), thinking_types=("adaptive", "between_tools")),
    "claude-opus-5-6": ModelRules((4, 0.2, 20)),
    "claude-opus-5-5": ModelRules((4, 0.2, 20)),
    "claude-haiku-5-5": ModelRules(
        (0.1, 0.01, 0.5), thinking_types=_OPTIONAL, forces_tools=True, long_prompt_above=100_000
    ),
    "claude-fable-5-2": ModelRules((8, 0.2, 40)),
    "claude-mythos-5-2": ModelRules((8, 0.2, 40)),
    "claude-fable-5-1": _FABLE_5_1,
    "claude-mythos-5-1": _FABLE_5_1,
    "claude-sonnet-5": replace(
        _OPUS_5,
        prices=(2, 0.2, 10),
        browser_tokens=6670,
        cache_minimum=1024,
        takes_system_messages=False,
    ),
    "claude-opus-5": _OPUS_5,
    "claude-opus-4-8": _OPUS_4_8,
    "claude-opus-4-7": _OPUS_4_7,
    "claude-opus-4-6": _OPUS_4_6,
    "claude-opus-4-5": _OPUS_4_5,
    "claude-sonnet-4-6": replace(
        _OPUS_4_6, prices=(3, 0.3, 15), cache_minimum=1024, shared_limits="sonnet-4"
    ),
    "claude-sonnet-4-5": replace(
        _HAIKU_4_5, prices=(3, 0.3, 15), cache_minimum=1024, shared_limits="sonnet-4"
    ),
    "claude-haiku-4-5": _HAIKU_4_5,
}


def undated(model: str) -> str:
    return re.sub(r"-\d{8}$", "", model)


def rules_for(model: str) -> ModelRules:
    if rules := MODELS.get(undated(model)):
        return rules
    raise ApiError(404, f"model: {model}")
