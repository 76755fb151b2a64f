"""The operator's limits. Each comes from the variable `DESKFLEET_` plus its name."""

from functools import cache

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class LimitSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DESKFLEET_", env_ignore_empty=True, allow_inf_nan=False
    )

    rate_share: float = Field(default=1, gt=0, le=1)
    """The part of the account's limits that the fleet may use."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    input_tokens_per_minute: float | None = Field(default=None, gt=0)
    output_tokens_per_minute: float | None = Field(default=None, gt=0)

    daily_budget_usd: float | None = Field(default=None, gt=0)
    """For all projects together."""
    max_consecutive_failures: int = Field(default=10, ge=0)
    """This many failed tasks in a row pause their batch. With 0, none do."""


@cache
def limit_settings() -> LimitSettings:
    return LimitSettings()
