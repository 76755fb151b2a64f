"""Encrypts (seals) what has to pass through the store but must never be readable in it.

A `Key` exists only in the memory of the process that made it. So the database, its write-ahead log
and its backups hold nothing that decrypts a sealed value.
"""

import struct
from collections.abc import Sequence

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
_LENGTH = struct.Struct(">I")
# A reader's public key, and the content's key sealed to it.
_SLOT = struct.Struct("32s80s")
# Each content key is used once.
_NONCE = bytes(12)
_PAD_TO = 512


def seal(content: bytes, readers: Sequence[str]) -> bytes:
    """For the `Key`s whose `public` are `readers`. Padding hides the length of short content."""
    content_key = ChaCha20Poly1305.generate_key()
    slots = [
        _SLOT.pack(public, _SUITE.encrypt(content_key, X25519PublicKey.from_public_bytes(public)))
        for public in map(bytes.fromhex, readers)
    ]
    padded = _LENGTH.pack(len(content)) + content + bytes(-len(content) % _PAD_TO)
    body = ChaCha20Poly1305(content_key).encrypt(_NONCE, padded, None)
    return b"".join([_LENGTH.pack(len(slots)), *slots, body])


class Key:
    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes_raw().hex()

    def open(self, sealed: bytes) -> bytes:
        """Raises LookupError if it was sealed for others."""
        body_at = _LENGTH.size + _LENGTH.unpack_from(sealed)[0] * _SLOT.size
        slots = dict(_SLOT.iter_unpack(sealed[_LENGTH.size : body_at]))
        content_key = _SUITE.decrypt(slots[bytes.fromhex(self.public)], self._private)
        padded = ChaCha20Poly1305(content_key).decrypt(_NONCE, sealed[body_at:], None)
        return padded[_LENGTH.size :][: _LENGTH.unpack_from(padded)[0]]
