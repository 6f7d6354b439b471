"""AES-GCM for everything that travels over UDP.

Each run has a fresh key, and each node seals with keys of its own for each purpose. A nonce is a
counter that is never reset under its key: (channel, sequence) for a frame.
"""

import hmac
import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from netcdc.protocol.frames import Malformed

TAG_BYTES = 16
_NONCE = struct.Struct(">IQ")


def derive(secret: bytes, purpose: str) -> bytes:
    return hmac.digest(secret, f"netcdc {purpose}".encode(), "sha256")


class Seal:
    def __init__(self, run_key: bytes, node: int, purpose: str) -> None:
        self._cipher = AESGCM(derive(run_key, f"{purpose} of node {node}"))

    def close(self, stream: int, counter: int, plain: bytes | memoryview, out: memoryview) -> None:
        """`out` must be TAG_BYTES longer than `plain`."""
        self._cipher.encrypt_into(_NONCE.pack(stream, counter), plain, None, out)

    def open(
        self, stream: int, counter: int, sealed: bytes | memoryview, space: memoryview
    ) -> memoryview:
        """The plain text, at the start of `space`."""
        plain = space[: max(0, len(sealed) - TAG_BYTES)]
        try:
            self._cipher.decrypt_into(_NONCE.pack(stream, counter), sealed, None, plain)
        except (InvalidTag, ValueError):
            raise Malformed("the seal does not open") from None
        return plain
