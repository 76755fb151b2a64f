"""What the browser signs in with by itself: the login in `start_url`, and a client certificate.

Both raise ValueError, whose text is for the task's owner and holds no secret.
"""

import base64
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import cast

from agent_pod.agent.proxy.task_hosts import hosts_for_all
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import PKCS12_PASSWORD, ClientIdentity, HttpLogin
from deskfleet.schema.secret_names import PLACEHOLDER, is_code
from deskfleet.schema.task import Task

_LOGIN = re.compile(r"(?P<scheme>[^/]*//)(?P<login>[^/?#]+)@")
# A placeholder has a colon of its own.
_USER = re.compile(r"(?:\{\{[^{}]*\}\}|[^:])*")


def without_login(url: str) -> str:
    found = _LOGIN.match(url)
    return found["scheme"] + url[found.end() :] if found else url


def secrets_of_login(task: Task) -> list[str]:
    found = _LOGIN.match(task.start_url or "")
    return PLACEHOLDER.findall(found[0]) if found else []


def hosts_of_login(task: Task) -> list[str]:
    has_login = _LOGIN.match(task.start_url or "")
    return hosts_for_all(task, secrets_of_login(task)) if has_login else []


def login_of(task: Task, secrets: Secrets) -> HttpLogin | None:
    if not (found := _LOGIN.match(task.start_url or "")):
        return None
    if any(map(is_code, secrets_of_login(task))):
        raise ValueError(
            "The login in start_url is sent many times, so it can hold no one-use code."
        )
    written = _USER.findall(found["login"])[0]
    user, password = map(secrets.login_from_url, (written, found["login"][len(written) + 1 :]))
    return HttpLogin(user=user, password=password, hosts=hosts_of_login(task))


def identity_of(task: Task, values: Mapping[str, str]) -> ClientIdentity | None:
    if not (given := task.client_certificate):
        return None
    password = values[given.password].encode() if given.password else None
    try:
        bundle = _as_pkcs12(values[given.secret], password)
    except ValueError as error:
        raise ValueError(f"The client certificate in the secret {given.secret} {error}.") from None
    hosts = hosts_for_all(task, [given.secret])
    return ClientIdentity(pkcs12=base64.b64encode(bundle).decode(), hosts=hosts)


def _as_pkcs12(text: str, password: bytes | None) -> bytes:
    # Imported late: few tasks need these.
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.serialization import pkcs12

    is_pem = "-----BEGIN" in text
    try:
        if is_pem:
            key = serialization.load_pem_private_key(
                text.encode(), password if "ENCRYPTED" in text else None
            )
            chain = x509.load_pem_x509_certificates(text.encode())
        else:
            found, first, others = pkcs12.load_key_and_certificates(
                base64.b64decode(text), password
            )
            if found is None or first is None:
                raise ValueError
            key, chain = found, [first, *others]
    except (ValueError, TypeError, UnsupportedAlgorithm):
        form = "a certificate and its key as PEM" if is_pem else "PEM, or PKCS#12 in Base64"
        why = "its password is wrong" if password else "it needs a `password`"
        raise ValueError(f"cannot be read: {why}, or it is not {form}") from None
    own = next((each for each in chain if each.public_key() == key.public_key()), None)
    if own is None:
        raise ValueError("does not belong to the key beside it")
    if own.not_valid_after_utc < datetime.now(UTC):
        raise ValueError(f"expired on {own.not_valid_after_utc:%Y-%m-%d}")
    return pkcs12.serialize_key_and_certificates(
        b"deskfleet",
        cast(pkcs12.PKCS12PrivateKeyTypes, key),
        own,
        [each for each in chain if each != own],
        serialization.BestAvailableEncryption(PKCS12_PASSWORD.encode()),
    )
