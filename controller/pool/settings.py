"""The pool's settings. Each comes from the variable `DESKFLEET_` plus its name."""

from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class PoolSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DESKFLEET_", env_ignore_empty=True)

    pool: Literal["local", "kubernetes"] = "local"
    max_pods: int = Field(default=4, ge=0)
    min_idle: int = Field(default=0, ge=0)
    idle_s: float = Field(default=30, ge=0)
    """How long a pod that nothing needs is kept, in case demand comes back."""
    start_timeout_s: float = Field(default=600, gt=0)

    namespace: str = "default"
    pod_template: str = "deskfleet"
    """The PodTemplate that Kubernetes pods are made from, and that owns them."""
    pod_key: str = ""
    """The end of every Kubernetes pod's token. It comes from a Secret, so a pod's spec lacks it."""
    kubernetes_calls_per_s: int = Field(default=20, ge=1)
