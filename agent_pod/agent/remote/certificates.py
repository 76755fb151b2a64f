"""Whether a machine's certificate is the one to give a password to."""

import asyncio
import hashlib
import os
import ssl
import warnings
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID
from cryptography.x509.verification import (
    Criticality,
    ExtensionPolicy,
    PolicyBuilder,
    Store,
    VerificationError,
)

from agent_pod.agent.remote.link import LinkError
from deskfleet.schema.remote import RemoteAddress

_REMOTE_DESKTOP = x509.ObjectIdentifier("1.3.6.1.4.1.311.54.1.2")
_SERVING = {
    ExtendedKeyUsageOID.SERVER_AUTH,
    ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE,
    _REMOTE_DESKTOP,
}


def shown_chain(writer: asyncio.StreamWriter) -> list[bytes]:
    """The certificates that a TLS server sent, unchecked, as DER."""
    # This is public only from Python 3.13.
    chain = writer.get_extra_info("ssl_object")._sslobj.get_unverified_chain()
    return [ssl.PEM_cert_to_DER_cert(each.public_bytes()) for each in chain or []]


def check_certificate(address: RemoteAddress, chain: list[bytes], *, is_public: bool) -> None:
    """`chain` is DER, leaf first. Raises LinkError."""
    if not chain:
        if address.fingerprint or address.protocol == "rdp":
            raise LinkError("It showed no certificate.")
        if is_public:
            raise LinkError("It has a public address and showed no certificate. Give it one.")
        return
    found = hashlib.sha256(chain[0]).hexdigest()
    if address.fingerprint and found != address.fingerprint:
        raise LinkError(f"Its certificate has the fingerprint {found}, not the one in `remote`.")
    if not address.fingerprint and not _is_trusted(address.host, chain):
        raise LinkError(
            f"Its certificate has expired, is not for {address.host}, or is from no authority in"
            " DESKFLEET_CA_BUNDLE. If the machine's owner confirms it, end `remote` with"
            f" ?fingerprint={found}"
        )


def _is_trusted(host: str, chain: list[bytes]) -> bool:
    name: x509.DNSName | x509.IPAddress = x509.DNSName(host)
    with suppress(ValueError):
        name = x509.IPAddress(ip_address(host))
    any_use = ExtensionPolicy.permit_all()
    try:
        # Not the web's rules: Windows issues these for a key usage of its own.
        policy = (
            PolicyBuilder()
            .store(Store(_authorities()))
            .extension_policies(
                ca_policy=any_use.require_present(
                    x509.BasicConstraints, Criticality.AGNOSTIC, None
                ).may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, _require_issuing),
                ee_policy=any_use.require_present(
                    x509.SubjectAlternativeName, Criticality.AGNOSTIC, None
                ).may_be_present(x509.ExtendedKeyUsage, Criticality.AGNOSTIC, _require_serving),
            )
        )
        leaf, *others = map(x509.load_der_x509_certificate, chain)
        policy.build_server_verifier(name).verify(leaf, others)
    except (ValueError, VerificationError):
        return False
    return True


def _require_issuing(_policy: object, _certificate: object, usage: x509.KeyUsage | None) -> None:
    if usage and not usage.key_cert_sign:
        raise ValueError("it may not sign certificates")


def _require_serving(
    _policy: object, _certificate: object, uses: x509.ExtendedKeyUsage | None
) -> None:
    if uses and _SERVING.isdisjoint(uses):
        raise ValueError("it is not a server's")


def _authorities() -> list[x509.Certificate]:
    files = filter(None, (ssl.get_default_verify_paths().cafile, os.getenv("DESKFLEET_CA_BUNDLE")))
    # Some of the system's old roots have a serial number of zero.
    with warnings.catch_warnings(action="ignore"):
        return [
            c for file in files for c in x509.load_pem_x509_certificates(Path(file).read_bytes())
        ]
