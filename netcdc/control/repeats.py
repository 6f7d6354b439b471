"""One round's pickle is much like the last one's, so only what differs is sent."""

import zlib

_WINDOW = 32 << 10  # As far back as zlib can refer. A longer pickle is mostly data, and goes whole.


class Repeats:
    """Each end has one, and must be given the same messages in the same order."""

    def __init__(self) -> None:
        self._last = b""

    def shrink(self, message: bytes) -> tuple[bytes, bool]:
        """What to send, and whether it has to be `expand`ed."""
        if len(message) > _WINDOW:
            return message, False
        compressor, self._last = zlib.compressobj(1, zdict=self._last), message
        return compressor.compress(message) + compressor.flush(), True

    def expand(self, shrunk: bytes) -> bytes:
        self._last = zlib.decompressobj(zdict=self._last).decompress(shrunk)
        return self._last
