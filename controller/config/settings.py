"""The controller's settings. Each comes from the variable `DESKFLEET_` plus its name."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from controller.metrics.cost_labels import check_names
from controller.store.database import port_of
from deskfleet.default_folder import default_data_dir
from deskfleet.schema.pod_protocol import DEFAULT_POD_TASKS
from deskfleet.schema.pools import PoolName

VERSION = version("deskfleet")
_FROM_ENVIRONMENT = SettingsConfigDict(env_prefix="DESKFLEET_", env_ignore_empty=True)
_DATABASE_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg", "sqlite")


def _split_on_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _names_or_json(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("{"):
        return json.loads(value)
    return {name.strip(): {} for name in value.split(",") if name.strip()}


def _url(port: Callable[[str], int | None], *schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if url.partition("://")[0] not in schemes or "://" not in url:
            raise ValueError(f"must be a URL that starts with {schemes[0]}://")
        try:
            port(url)
        except ValueError:
            # The cause is not quoted: it is often part of a password.
            raise ValueError("has a bad port, or a password that is not percent-encoded") from None
        return url

    return AfterValidator(check)


def _bucket_or_folder(place: str) -> str:
    if "://" in place and not re.match(r"s3://[^/]", place):
        raise ValueError("must be a folder, or s3://bucket/prefix")
    return place


def _days(given: str | float) -> str | float:
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    if given != "never":
        raise ValueError("must be a number of days above 0, or `never`")
    return given


# One read from a file often ends in a newline, which no request could send.
_Token = Annotated[str, AfterValidator(str.strip)]
_SessionKey = Annotated[str, Field(min_length=32)]


class Settings(BaseSettings):
    model_config = _FROM_ENVIRONMENT

    host: str = "127.0.0.1"
    port: int = Field(default=8420, ge=0, le=65535)
    token: _Token | None = None
    """The operator's token. Without one, it is made and kept in the data folder's `admin-token`."""
    metrics_token: _Token | None = None
    """Opens /metrics and nothing else. With one, even a local request needs a token."""
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    """A second port on `host`, which serves only /metrics, and asks for no token."""

    data_dir: Path = Field(default_factory=default_data_dir)
    database: Annotated[str, _url(port_of, *_DATABASE_SCHEMES)] | None = None
    broker: Annotated[str, _url(lambda url: urlsplit(url).port, "amqp", "amqps")] | None = None
    files: Annotated[str, AfterValidator(_bucket_or_folder)] | None = None
    """`s3://bucket/prefix`, or a folder. The default is `files` in the data folder."""
    retention_days: float | None = Field(default=None, gt=0)
    """The store remembers it, so None means as before: see `retention`."""
    delete_after_days: Annotated[float | Literal["never"], PlainValidator(_days)] | None = None
    """The same, for whole records: see `expiry`."""

    models_file: Path | None = None
    mcp_file: Path | None = None
    secrets_dir: Path | None = None
    session_keys: Annotated[list[_SessionKey], NoDecode, BeforeValidator(_split_on_commas)] = []
    """The first encrypts kept sessions, and each decrypts. For the default, see `session_keys`."""
    cost_labels: Annotated[
        list[str], NoDecode, BeforeValidator(_split_on_commas), AfterValidator(check_names)
    ] = []
    """Task labels that cost and results are split by in the metrics."""

    lease_s: float = Field(default=24, ge=1)
    max_losses: int = Field(default=3, ge=1)
    """A task fails once this many pods were lost with it before it acted."""
    pod_tasks: int = Field(default=DEFAULT_POD_TASKS, ge=1)
    """Pods count their own tasks. With 1, the controller refuses a second whatever they say."""

    purpose: Literal["work", "steer", "look"] = "work"
    """Set by commands on a stopped fleet. Only `work` runs background jobs; `look` only reads."""
    only_batch: str | None = None
    """Start tasks of this batch alone, in the default project. `deskfleet run` sets it."""
    attached: bool = False
    """Stop, with all local pods, when standard input closes. `deskfleet run` sets it."""

    @property
    def files_location(self) -> str:
        return self.files or str(self.data_dir.resolve() / "files")

    @property
    def database_url(self) -> str:
        return self.database or f"sqlite:///{self.data_dir.resolve() / 'deskfleet.db'}"


class LimitSettings(BaseSettings):
    model_config = _FROM_ENVIRONMENT | SettingsConfigDict(allow_inf_nan=False)

    rate_share: float = Field(default=1, gt=0, le=1)
    """The part of the account's limits that the fleet may use."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    input_tokens_per_minute: float | None = Field(default=None, gt=0)
    output_tokens_per_minute: float | None = Field(default=None, gt=0)
    tokens_per_minute: float | None = Field(default=None, gt=0)
    """Input and output together, counted as the model's provider counts them."""

    daily_budget_usd: float | None = Field(default=None, gt=0)
    """For all projects together."""
    max_consecutive_failures: int = Field(default=10, ge=0)
    """This many failed tasks in a row hold their batch, job, host or project. With 0, none do."""


@cache
def limit_settings() -> LimitSettings:
    return LimitSettings()


class PoolOverrides(BaseModel, extra="forbid"):
    """What one pool sets for itself: see `pools`."""

    max_pods: int | None = Field(default=None, ge=0)
    min_idle: int | None = Field(default=None, ge=0)
    idle_s: float | None = Field(default=None, ge=0)
    start_timeout_s: float | None = Field(default=None, gt=0)


class PoolSettings(BaseSettings):
    model_config = _FROM_ENVIRONMENT

    pool: Literal["local", "kubernetes"] = "local"
    pools: Annotated[dict[PoolName, PoolOverrides], NoDecode, BeforeValidator(_names_or_json)] = {}
    """The default pool is there without being named."""
    max_pods: int = Field(default=4, ge=0)
    """In all pools together."""
    min_idle: int = Field(default=0, ge=0)
    """In the default pool."""
    idle_s: float = Field(default=30, ge=0)
    """How long a pod that nothing needs is kept, in case demand comes back."""
    start_timeout_s: float = Field(default=600, gt=0)

    namespace: str = "default"
    pod_template: str = "deskfleet"
    """The default pool's PodTemplate, which owns all pods. Another pool's adds `-NAME` to it."""
    pod_key: str = ""
    """The end of every Kubernetes pod's token. It comes from a Secret, so a pod's spec lacks it."""
    kubernetes_calls_per_s: int = Field(default=20, ge=1)


def explain_settings(error: BaseException) -> str:
    """The error's own text quotes the value, which may hold a password."""
    assert isinstance(error, ValidationError)
    return " ".join(
        f"{_place(*each['loc'])}: {each['msg'].removeprefix('Value error, ')}."
        for each in error.errors()
    )


def _place(setting: object, *within: object) -> str:
    keys = [key for key in within if isinstance(key, str) and key != "[key]"]
    return ": ".join([f"DESKFLEET_{str(setting).upper()}", *(keys if setting == "pools" else ())])
