"""TLS, and Network Level Authentication inside it (CredSSP, of MS-CSSP, with NTLM)."""

import asyncio
import hashlib
import hmac
import logging
import os
import socket
import ssl
import struct

from agent_pod.agent.remote.certificates import shown_chain
from agent_pod.agent.remote.link import LinkError, LinkSettings, LinkSignInError
from agent_pod.agent.remote.rdp.wire import (
    PduReader,
    RdpDataError,
    RdpTransport,
    der,
    der_integer,
    der_member,
    tpkt,
    utf16,
)

TLS, NLA, NLA_WITH_VERDICT = 1, 2, 8

_LEGACY = (
    "The machine offers only legacy RDP security, which cannot show who it is. Turn on TLS there:"
    " `security_layer=tls` and a certificate in xrdp.ini, or the security layer SSL in Windows."
)
_NO_TLS_CODES = (2, 3)
_WRONG = "the user or the password is wrong"
STATUSES = {
    0xC000005E: "no domain controller could be reached",
    0xC0000064: _WRONG,
    0xC000006A: _WRONG,
    0xC000006D: _WRONG,
    0xC000006E: "the account is restricted, perhaps to Kerberos",
    0xC000006F: "the account may not sign in at this hour",
    0xC0000070: "the account may not sign in from this computer",
    0xC0000071: "the password has expired",
    0xC0000072: "the account is disabled",
    0xC000015B: "the account may not sign in remotely",
    0xC0000193: "the account has expired",
    0xC0000224: "the password must be changed first",
    0xC0000234: "the account is locked",
    0xC0000418: "NTLM is turned off there, and Kerberos is not supported",
}
_SEQUENCE, _OCTETS, _INTEGER = 0x30, 0x04, 0x02
# The members of a TSRequest.
_VERSION, _TOKENS, _CREDENTIALS, _KEY_PROOF, _STATUS, _NONCE = range(0xA0, 0xA6)


def refusal(reason: str) -> LinkSignInError:
    return LinkSignInError(f"The machine refused the sign-in: {reason}.")


def domain_and_user(name: str) -> tuple[str, str]:
    """Windows takes `user@domain` whole, with no domain beside it."""
    domain, _, user = name.rpartition("\\")
    return domain, user


async def secured(settings: LinkSettings) -> tuple[RdpTransport, int]:
    """A connection to a machine whose certificate has passed, and the protocol that it chose."""
    plain = await settings.dial()
    try:
        plain.setblocking(False)
        protocol = await _negotiate(plain)
    except BaseException:
        plain.close()
        raise
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # `check_certificate` is the judge.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        reader, writer = await asyncio.open_connection(
            sock=plain, ssl=context, server_hostname=settings.host
        )
    except (ssl.SSLEOFError, ssl.SSLSyscallError):
        raise
    except ssl.SSLError as error:
        raise LinkError(f"TLS 1.2 or later could not be agreed on: {error.reason}.") from None
    transport = RdpTransport(reader, writer)
    try:
        chain = shown_chain(writer)
        settings.check_certificate(chain)
        if protocol != TLS:
            await _authenticate(transport, settings, chain[0])
        if protocol == NLA_WITH_VERDICT and any(await transport.read(4)):
            raise refusal("the account may not use Remote Desktop there")
    except BaseException:
        transport.abort()
        raise
    return transport, protocol


async def _negotiate(plain: socket.socket) -> int:
    loop = asyncio.get_running_loop()

    async def read(count: int) -> bytes:
        """No further, so that nothing sent in the clear can pass for part of the TLS stream."""
        data = b""
        while len(data) < count:
            if not (more := await loop.sock_recv(plain, count - len(data))):
                raise ConnectionError("the machine closed the connection")
            data += more
        return data

    offer = struct.pack("<BBHI", 1, 0, 8, TLS | NLA | NLA_WITH_VERDICT)
    await loop.sock_sendall(plain, tpkt(b"\x0e\xe0" + bytes(5) + offer))
    version, length = struct.unpack(">BxH", await read(4))
    if version != 3 or length not in (11, 19):
        raise LinkError("What answers at that address does not speak RDP. Check the port.")
    answer = (await read(length - 4))[7:]
    kind, value = PduReader(answer).numbers("B3xI") if answer else (2, 0)
    if (kind, value) == (2, 0) or (kind == 3 and value in _NO_TLS_CODES):
        raise LinkError(_LEGACY)
    if kind != 2 or value not in (TLS, NLA, NLA_WITH_VERDICT):
        raise LinkError(f"The machine takes neither TLS nor NLA with a password (code {value}).")
    return value


async def _authenticate(transport: RdpTransport, settings: LinkSettings, leaf: bytes) -> None:
    # Its debug lines hold NTLM messages, against which passwords can be guessed.
    logging.getLogger("spnego").setLevel(logging.WARNING)
    import spnego
    from spnego.exceptions import SpnegoError

    if not (settings.user and settings.password):
        raise refusal("it needs a user and a password, and the address lacks one")
    nonce, key = os.urandom(32), public_key(leaf)

    def proof(direction: bytes) -> bytes:
        return hashlib.sha256(b"CredSSP %s Binding Hash\0" % direction + nonce + key).digest()

    def send(*members: bytes) -> None:
        transport.write(der(_SEQUENCE, der(_VERSION, der_integer(6)), *members))

    def token(message: bytes | None) -> bytes:
        return der(_TOKENS, der(_SEQUENCE, der(_SEQUENCE, _octets(0xA0, message or b""))))

    try:
        ntlm = spnego.client(
            settings.user,
            settings.password,
            hostname=settings.host,
            service="TERMSRV",
            protocol="ntlm",
            options=spnego.NegotiateOptions.use_ntlm,
        )
        send(token(ntlm.step()))
        reply = await _reply(transport)
        if int.from_bytes(der_member(reply, _VERSION, _INTEGER)) < 5:
            raise LinkError("The machine's NLA lacks the fix for CVE-2018-0886. Update it.")
        answer = ntlm.step(der_member(reply, _TOKENS, _SEQUENCE, _SEQUENCE, 0xA0, _OCTETS))
        ours = ntlm.wrap(proof(b"Client-To-Server")).data
        send(token(answer), _octets(_KEY_PROOF, ours), _octets(_NONCE, nonce))
        try:
            reply = await _reply(transport)
        except OSError:
            # Some refuse by hanging up. Trying again could lock the account.
            raise refusal("it hung up on the password, which is probably wrong") from None
        theirs = ntlm.unwrap(der_member(reply, _KEY_PROOF, _OCTETS)).data
    except (SpnegoError, ValueError, KeyError, struct.error):
        raise RdpDataError("a faulty NTLM message") from None
    if not hmac.compare_digest(theirs, proof(b"Server-To-Client")):
        raise LinkError("The certificate is not that of the machine that checked the password.")
    parts = (*domain_and_user(settings.user), settings.password)
    password = der(_SEQUENCE, *(_octets(0xA0 + n, utf16(part)) for n, part in enumerate(parts)))
    credentials = der(_SEQUENCE, der(0xA0, der_integer(1)), _octets(0xA1, password))
    send(_octets(_CREDENTIALS, ntlm.wrap(credentials).data))


def _octets(tag: int, data: bytes) -> bytes:
    return der(tag, der(_OCTETS, data))


async def _reply(transport: RdpTransport) -> bytes:
    tag, length = await transport.read(2)
    if tag != _SEQUENCE or length > 0x82:
        raise RdpDataError("a faulty NLA message")
    if length & 0x80:
        length = int.from_bytes(await transport.read(length & 0x7F))
    reply = await transport.read(length)
    if status := int.from_bytes(der_member(reply, _STATUS, _INTEGER)[-4:]):
        raise refusal(STATUSES.get(status, f"its status was 0x{status:08X}"))
    return reply


def public_key(certificate: bytes) -> bytes:
    """X.509's subjectPublicKey. Licence servers' certificates are too irregular for a library."""
    parts = [body for _, body in PduReader(der_member(certificate, _SEQUENCE)).der_values()]
    signed = PduReader(parts[0] if parts else b"").der_values()
    sequences = [body for tag, body in signed if tag == _SEQUENCE]
    if len(sequences) < 5:
        raise RdpDataError("a certificate with no key")
    return der_member(sequences[4], 0x03)[1:]
