"""A pod's settings. Each comes from the variable `DESKFLEET_` plus its name."""

import ssl
from pathlib import Path

from pydantic import Field, FilePath, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from deskfleet.schema.pod_protocol import DEFAULT_POD_TASKS


class PodSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DESKFLEET_", env_ignore_empty=True)

    url: str = Field(pattern=r"^https?://[^\s/]+")
    pod_name: str = ""
    pod_token: str = Field(repr=False)
    broker: str | None = Field(default=None, pattern=r"^amqps?://", repr=False)

    desktop_dir: Path | None = None
    """Where another container's desktop connects. Without it, the pod starts one in a sandbox."""
    ready_file: Path = Path("/tmp/ready")
    """With `desktop_dir`, it exists while the pod could take a task or is running one."""
    ca_bundle: FilePath | None = None

    pod_tasks: int = Field(default=DEFAULT_POD_TASKS, ge=1)
    """The most that it serves, one after another."""
    pod_life_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    pod_deadline_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """When the platform ends the pod, whatever holds have added to its life."""
    pod_drain_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """How long the platform waits for the pod after SIGTERM."""
    attached: bool = False
    """Stop at once when standard input closes."""

    @field_validator("ca_bundle")
    @classmethod
    def _holds_certificates(cls, bundle: Path | None) -> Path | None:
        if bundle:
            try:
                ssl.create_default_context(cafile=bundle)
            except OSError as error:
                raise ValueError(f"{bundle} cannot be read as PEM certificates") from error
        return bundle


def tls_context(ca_bundle: str | Path | None) -> ssl.SSLContext:
    """Trusts the operator's certificate authorities beside the system's."""
    context = ssl.create_default_context()
    if ca_bundle:
        context.load_verify_locations(ca_bundle)
        # As for curl, a certificate in the bundle needs no authority above it.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
