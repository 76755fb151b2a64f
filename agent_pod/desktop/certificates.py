"""The certificates that the shell's programs and the browser trust, and the browser's own."""

import base64
import hashlib
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from agent_pod.desktop_protocol.interface import PKCS12_PASSWORD, ActionError, DesktopError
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
_COMMON_NAME = re.compile(r"^\s+CN=([\w.*-]+)$", re.MULTILINE)
_OTHER_NAME = re.compile(r"(?:DNS|IP Address):([\w.*-]+)(?:,|$)", re.MULTILINE)


@dataclass(frozen=True)
class Pin:
    """Exactly this certificate is good for this host, which it names."""

    host: str
    sha256: bytes


def trust(bundle: Path, home: Path, scratch: Path) -> tuple[dict[str, str], list[Pin]]:
    """Trust `bundle` beside the system's authorities. Returns the variables that say so.

    The pins are for servers' own certificates that the browser would still refuse: one with only
    a common name, and one whose authority it lacks.
    """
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

    for number, certificate in enumerate(added):
        # C: as an authority, if it is one. P: as a server's own.
        options = ["-A", "-a", "-t", "CP,,", "-n", f"deskfleet-{number}"]
        done = _run(["certutil", "-d", _database(home), *options], certificate)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise DesktopError(f"The browser refused a certificate of DESKFLEET_CA_BUNDLE: {said}")
    return dict.fromkeys(_VARIABLES, str(combined)), [pin for each in added for pin in _pins(each)]


def add_identity(pkcs12: str, home: Path) -> None:
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(base64.b64decode(pkcs12))
        options = ["-i", file.name, "-W", PKCS12_PASSWORD, "-K", ""]
        done = _run(["pk12util", "-d", _database(home), *options], b"")
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise ActionError(f"the browser refused the client certificate: {said}")


def _pins(certificate: bytes) -> list[Pin]:
    """None if it has expired, since the browser would overlook that too."""
    shown = "-subject -nameopt sep_multiline -ext subjectAltName -checkend 0"
    done = _run(["openssl", "x509", "-noout", *shown.split()], certificate)
    if done.returncode:
        return []
    text = done.stdout.decode(errors="replace")
    names = _OTHER_NAME if "Subject Alternative Name" in text else _COMMON_NAME
    digest = hashlib.sha256(base64.b64decode(certificate.split(b"-----")[2])).digest()
    return [Pin(name.lower(), digest) for name in names.findall(text)]


def _database(home: Path) -> str:
    folder = home / ".pki/nssdb"
    folder.mkdir(parents=True, exist_ok=True)
    return f"sql:{folder}"


def _run(command: list[str], given: bytes) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, input=given, capture_output=True, env={"PATH": PATH})
