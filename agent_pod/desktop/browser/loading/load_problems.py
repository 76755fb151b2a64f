"""Why a page did not load, as the end of a sentence for the task's owner."""

from collections.abc import Collection

from deskfleet.schema.hosts import host_of_url

REFUSED_HEADER = "x-deskfleet-refused"
"""The pod's proxy puts it on its own answer to a request that the task may not make."""
SILENCES = frozenset(
    f"net::ERR_{name}"
    for name in ("CONNECTION_CLOSED", "CONNECTION_RESET", "EMPTY_RESPONSE", "TIMED_OUT")
)
"""The server took too long, or hung up."""

_TOO_OLD = (
    "{host} offers no TLS that the browser accepts, which needs TLS 1.2 or later and a modern "
    "cipher; use its http:// address, or put a reverse proxy in front of it"
)
# The first that an error's name starts with.
_FAULTS = {
    "TUNNEL_CONNECTION_FAILED": "it needs {host}, which the task may not reach, or which is down",
    "CERT_AUTHORITY_INVALID": (
        "the certificate of {host} is not trusted; add it, or its authority, to DESKFLEET_CA_BUNDLE"
    ),
    "CERT_COMMON_NAME_INVALID": "the certificate of {host} is for another name",
    "CERT_DATE_INVALID": "the certificate of {host} has expired, or is not yet valid",
    "CERT_": "the browser refuses the certificate of {host} ({error})",
    "SSL_VERSION_OR_CIPHER_MISMATCH": _TOO_OLD,
    "SSL_": "TLS with {host} failed ({error}); it may be older than TLS 1.2, or speak plain HTTP",
    "UNSAFE_PORT": "the browser refuses the port of {host}, which belongs to another protocol",
    "PROXY_": "{error}",
    "FILE_": "{error}",
    "ACCESS_DENIED": "{error}",
    "INVALID_URL": "{error}",
}
_NEEDS_CERTIFICATE = "{host} asks for a client certificate, and got none that it accepts ({error})"


def fault(error: str, headers: Collection[str], url: str) -> str | None:
    """What kept the browser from its server, and that nothing done on the screen can mend.

    `error` is the browser's, or empty. `headers` are the answer's names, in lower case: over plain
    HTTP, the proxy's refusal would pass for the page. `url` is the last that was asked for.
    """
    host = host_of_url(url)
    if REFUSED_HEADER in headers:
        return f"it needs {host}, which the task may not reach"
    if "x-deskfleet-unreachable" in headers:
        return f"{host} cannot be reached"
    if error in SILENCES:
        return f"{host} gave no answer ({error})"
    name = error.removeprefix("net::ERR_")
    known = next((text for start, text in _FAULTS.items() if name.startswith(start)), None)
    return known.format(host=host, error=error) if known and "CLIENT_AUTH" not in name else None


def explain(error: str, headers: Collection[str], url: str) -> str | None:
    """Any reason for which the browser does not show the server's page."""
    if "CLIENT_AUTH" in error:
        return _NEEDS_CERTIFICATE.format(host=host_of_url(url), error=error)
    return fault(error, headers, url) or error or None
