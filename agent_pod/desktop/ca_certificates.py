"""A company's certificate authorities, for the shell's programs and for the browser."""

import re
import subprocess
from pathlib import Path

from agent_pod.desktop_protocol.interface import DesktopError
from agent_pod.desktop_protocol.requirements import PATH

_SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
)


def trust(bundle: Path, home: Path, scratch: Path) -> dict[str, str]:
    """Trust `bundle` beside the system's authorities. Returns the variables that say so."""
    try:
        given = _CERTIFICATE.findall(bundle.read_bytes())
    except OSError as error:
        raise DesktopError(f"DESKFLEET_CA_BUNDLE cannot be read: {error.strerror}.") from None
    if not given:
        raise DesktopError("DESKFLEET_CA_BUNDLE holds no PEM certificate.")
    system = _CERTIFICATE.findall(_SYSTEM_BUNDLE.read_bytes()) if _SYSTEM_BUNDLE.exists() else []
    added = [certificate for certificate in given if certificate not in system]
    combined = scratch / "ca-bundle.pem"
    combined.write_bytes(b"\n".join([*system, *added, b""]))

    database = home / ".pki/nssdb"
    database.mkdir(parents=True, exist_ok=True)
    for number, certificate in enumerate(added):
        _certutil(database, certificate, f"deskfleet-{number}")
    return dict.fromkeys(_VARIABLES, str(combined))


def _certutil(database: Path, certificate: bytes, name: str) -> None:
    command = ["certutil", "-d", f"sql:{database}", "-A", "-a", "-t", "C,,", "-n", name]
    done = subprocess.run(command, input=certificate, capture_output=True, env={"PATH": PATH})
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise DesktopError(f"The browser refused a certificate of DESKFLEET_CA_BUNDLE: {said}")
