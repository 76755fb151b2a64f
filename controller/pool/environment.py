"""The variables of a local pod. It gets those it needs and no others, whatever the shell held."""

from collections.abc import Mapping
from pathlib import Path

from controller.settings import Settings

_SYSTEM = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)
_POD_SETTINGS = (
    "DESKFLEET_CA_BUNDLE",
    "DESKFLEET_LOG_LEVEL",
    "DESKFLEET_NO_PROXY",
    "DESKFLEET_POD_LIFE_S",
    "DESKFLEET_SANDBOX_PATHS",
    "DESKFLEET_UPSTREAM_PROXY",
)
_PREFIXES = ("ANTHROPIC_", "LC_", "PYTHON")


def is_passed_on(name: str) -> bool:
    return name in _SYSTEM or name in _POD_SETTINGS or name.startswith(_PREFIXES)


def pod_environment(
    own: Mapping[str, str], settings: Settings, url: str, name: str, token: str, folder: Path
) -> dict[str, str]:
    env = {variable: value for variable, value in own.items() if is_passed_on(variable)}
    env |= {
        "TMPDIR": str(folder),
        "DESKFLEET_URL": url,
        "DESKFLEET_POD_NAME": name,
        "DESKFLEET_POD_TOKEN": token,
    }
    if settings.broker:
        env["DESKFLEET_BROKER"] = settings.broker
    if settings.attached:
        env["DESKFLEET_ATTACHED"] = "1"
    return env
