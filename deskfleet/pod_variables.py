"""A pod on this machine gets the variables that it needs and no others, whatever the shell held."""

from collections.abc import Mapping

_SYSTEM = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)
_POD_SETTINGS = (
    "DESKFLEET_CA_BUNDLE",
    "DESKFLEET_LOG_LEVEL",
    "DESKFLEET_NO_PROXY",
    "DESKFLEET_POD_LIFE_S",
    "DESKFLEET_POD_TASKS",
    "DESKFLEET_PROVIDER",
    "DESKFLEET_SANDBOX_PATHS",
    "DESKFLEET_UPSTREAM_PROXY",
    "DESKFLEET_WEBGL",
)
_PREFIXES = ("ANTHROPIC_", "LC_", "PYTHON")
# Only for the cloud that serves the model. Another's credentials may be the file store's.
_PROVIDER_PREFIXES = {
    "bedrock": ("AWS_", "BOTO_CONFIG"),
    "vertex": ("GOOGLE_", "CLOUD_ML_", "CLOUDSDK_", "GCE_", "NO_GCE_CHECK"),
    "foundry": ("AZURE_", "IDENTITY_", "IMDS_", "MSI_"),
}


def passed_to_pods(own: Mapping[str, str]) -> dict[str, str]:
    provider = own.get("DESKFLEET_PROVIDER", "").strip().lower()
    prefixes = _PREFIXES + _PROVIDER_PREFIXES.get(provider, ())
    return {
        name: value
        for name, value in own.items()
        if name in _SYSTEM or name in _POD_SETTINGS or name.startswith(prefixes)
    }
