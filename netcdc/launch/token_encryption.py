"""Encrypts the token to one process's key, for a channel that others may read."""

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)  # RFC 9180.


class Recipient:
    def __init__(self) -> None:
        self._key = X25519PrivateKey.generate()
        self.public_key = self._key.public_key().public_bytes_raw().hex()

    def decrypt(self, encrypted: bytes) -> bytes:
        return _SUITE.decrypt(encrypted, self._key)


def encrypt(data: bytes, public_key: str) -> bytes:
    key = X25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    return _SUITE.encrypt(data, key)
