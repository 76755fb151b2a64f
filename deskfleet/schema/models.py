"""The table of models: how to call each one, and what it costs."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from deskfleet.schema.result import Tokens
from deskfleet.schema.task import Effort, Strict, Task
from deskfleet.schema.validation_messages import explain

_BUILT_IN = Path(__file__).with_name("models.yaml")
_PATCH_PX = 28
# Past 20 images in a request no side may exceed 2,000 px, and clicks are best up to 1920x1080.
_LONGEST_EDGE_PX = 1920
# A model that is `like` another is called in the same way, but has its own prices and limits.
_NOT_INHERITED = {"name", "rate_limit_group", "prices", "long_prompt"}

Price = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Prices(Strict):
    """Dollars for a million tokens of each kind."""

    input: Price
    output: Price
    cache_read: Price
    cache_write: Price
    cache_write_1h: Price


class LongPrompt(Strict):
    """The prices of a whole call whose prompt, cached part included, passes a size."""

    above_tokens: PositiveInt
    prices: Prices


class ModelSpec(Strict):
    name: str
    rate_limit_group: str
    """Models of one group share the account's limits."""
    prices: Prices
    long_prompt: LongPrompt | None = None

    computer_tool: str = Field(default="computer_toolset_20260801", pattern=r"^computer_")
    computer_beta: str | None = None
    """The beta header that the computer tool needs."""
    computer_tool_tokens: PositiveInt = 5000
    """The most that the computer tool's definition adds to a prompt."""
    browser_tool: str | None = Field(default=None, pattern=r"^browser_toolset_")
    """None for a model that lacks the browser toolset."""
    browser_tool_tokens: PositiveInt = 8000
    """The most that its definition adds to a prompt, with every optional member."""
    bash_tool: str = "bash_20250124"
    editor_tool: str = "text_editor_20250728"

    thinking: Literal["adaptive", "enabled", "none"] = "adaptive"
    efforts: list[Effort] = []
    """What a task may ask for."""
    default_effort: Effort | None = None

    context_tokens: int = Field(default=200_000, ge=32_000)
    max_output_tokens: int = Field(default=64_000, ge=2048)
    request_bytes: int = Field(default=32_000_000, ge=1_000_000)
    max_images: int = Field(default=100, ge=20)
    image_edge: int = Field(default=1568, ge=320)
    image_tokens: int = Field(default=1568, ge=100)

    @model_validator(mode="after")
    def _has_its_default_effort(self) -> Self:
        if self.default_effort and self.default_effort not in self.efforts:
            raise ValueError(f"default_effort {self.default_effort!r} is not among its efforts")
        return self

    @property
    def has_toolset(self) -> bool:
        """Whether each computer action is a tool of its own, not an `action` of one tool."""
        return self.computer_tool.startswith("computer_toolset_")

    def prices_at(self, prompt_tokens: int) -> Prices:
        if self.long_prompt and prompt_tokens > self.long_prompt.above_tokens:
            return self.long_prompt.prices
        return self.prices

    def cost(self, tokens: Tokens) -> float:
        """Dollars for one call. Prices can depend on its size, so never pass a sum of calls."""
        prices = self.prices_at(tokens.prompt)
        return float(sum(count * getattr(prices, kind) for kind, count in tokens)) / 1e6

    def worst_cost(self, prompt_tokens: int, max_tokens: int) -> float:
        """Dollars for a call that misses the cache and uses all of `max_tokens`."""
        return max(
            self.cost(Tokens(cache_write=prompt_tokens, output=max_tokens)),
            self.cost(Tokens(input=prompt_tokens, output=max_tokens)),
        )

    def screenshot_size(self, screen: tuple[int, int]) -> tuple[int, int]:
        """The largest size of this shape that the API neither refuses nor shrinks."""
        longest = max(screen)
        edge = min(longest, self.image_edge, _LONGEST_EDGE_PX)
        while True:
            width, height = (max(1, round(side * edge / longest)) for side in screen)
            if count_image_tokens((width, height)) <= self.image_tokens:
                return width, height
            edge -= 1


def count_image_tokens(size: tuple[int, int]) -> int:
    return math.ceil(size[0] / _PATCH_PX) * math.ceil(size[1] / _PATCH_PX)


def model_for(task: Task, table: Mapping[str, ModelSpec]) -> ModelSpec:
    """Raises ValueError, naming the field, unless the task's model can do what it asks."""
    model = table.get(task.model)
    if model is None:
        raise ValueError(
            f"model: {task.model!r} is not in the table of models, so it has no price. Add it"
            f" through DESKFLEET_MODELS_FILE, or use one of: {', '.join(table)}"
        )
    if task.effort is not None and task.effort not in model.efforts:
        raise ValueError(f"effort: {task.model} takes {', '.join(model.efforts) or 'none'}")
    if "browser" in task.tools and not model.browser_tool:
        others = ", ".join(name for name, other in table.items() if other.browser_tool) or "none"
        raise ValueError(
            f"tools: {task.model} lacks the browser toolset. Use `computer` in place of `browser`,"
            f" or a model that has it: {others}"
        )
    return model


def load_models(extra: Path | None = None) -> dict[str, ModelSpec]:
    """The built-in table, overridden by the operator's file.

    Raises ValueError, with one sentence that names the file, the model and the field.
    """
    table: dict[str, ModelSpec] = {}
    for path in (_BUILT_IN, extra) if extra else (_BUILT_IN,):
        for name, entry in _read_entries(path).items():
            try:
                table[name] = _merge_entry(table, name, entry)
            except ValueError as error:
                cause = explain(error.errors()[:1]) if isinstance(error, ValidationError) else error
                raise ValueError(f"{path}: model {name!r}: {cause}") from None
    return table


def _read_entries(path: Path) -> dict[str, Any]:
    # Imported late: a pod gets its model with its claim, and never reads the table.
    import yaml

    try:
        entries = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise ValueError(f"{path} cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(entries, dict):
        raise ValueError(f"{path} must map each model's name to its settings")
    return entries


def _merge_entry(table: dict[str, ModelSpec], name: str, entry: object) -> ModelSpec:
    if not isinstance(entry, dict):
        raise ValueError("its settings must be a mapping")
    fields: dict[str, Any] = {"name": name, "rate_limit_group": name}
    if name in table:
        fields |= table[name].model_dump()
    if "like" in entry:
        if str(entry["like"]) not in table:
            raise ValueError(f"like: {entry['like']!r} is not in the table")
        fields |= table[entry["like"]].model_dump(exclude=_NOT_INHERITED)
    elif name not in table and "computer_tool" not in entry:
        raise ValueError("a new model needs `like` or `computer_tool`")
    fields |= {field: value for field, value in entry.items() if field != "like"}
    return ModelSpec.model_validate(fields)
