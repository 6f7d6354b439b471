"""Seeded random bytes that can be read from any offset, for generated input and for samples."""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from netcdc.buffers import Bytes

_BLOCK = 16
_ZEROS = memoryview(bytes(1 << 17))


def random_bytes(seed: int, start: int, stop: int) -> Bytes:
    """Bytes `start` to `stop` of an AES keystream: it seeks, and outruns numpy's generators."""
    key = hashlib.sha256(b"%d" % seed).digest()[:_BLOCK]
    block, skip = divmod(start, _BLOCK)
    stream = Cipher(algorithms.AES(key), modes.CTR(block.to_bytes(_BLOCK))).encryptor()
    length = skip + stop - start
    out = np.empty(length + _BLOCK, np.uint8)  # update_into wants a block to spare.
    for done in range(0, length, len(_ZEROS)):
        stream.update_into(_ZEROS[: length - done], out.data[done:])
    return out[skip:length]


def random_shares(seed: int, start: int, stop: int, width: int) -> NDArray[np.float64]:
    """Rows `start` to `stop` of a table of numbers from 0 up to 1."""
    words = random_bytes(seed, 4 * width * start, 4 * width * stop).view("<u4")
    return words.reshape(-1, width).astype(np.float64) / 2**32
