"""Many names in one buffer, handled with no Python step for each.

A name of up to 8 bytes, such as most node numbers, fits in one integer, which numpy can hash and
sort. Only longer names become Python objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from netcdc.buffers import Bytes
from netcdc.jobs.arrays import order_of_small, run_starts

Indices = NDArray[np.int64]

_WORD = 8
# By a name's length, what fills the rest of its integer. UTF-8 has no byte 0xFF.
_FILLING = np.array([2**64 - 256**length for length in range(_WORD + 1)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Names:
    """UTF-8 names that lie in `data` from `starts` to `stops`, each followed by a line feed."""

    data: bytes
    starts: Indices
    stops: Indices

    @classmethod
    def from_lines(cls, buffers: Sequence[Bytes]) -> "Names":
        """Empty lines are skipped. `data` gains one byte in front, and a word behind."""
        data = b"".join([b"\n", *(buffer.data for buffer in buffers), b"\n" * _WORD])
        is_end = np.frombuffer(data, np.uint8) == ord("\n")
        bounds = np.flatnonzero(is_end[1:] != is_end[:-1]) + 1
        return cls(data, bounds[::2], bounds[1::2])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: slice | Indices) -> "Names":
        return Names(self.data, self.starts[which], self.stops[which])

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.lines().tobytes().split(b"\n")[:-1])

    def initials(self) -> Bytes:
        """The first byte of each name."""
        return np.frombuffer(self.data, np.uint8)[self.starts]

    def both_ways(self) -> "Names":
        """Of names that come in pairs: each pair, and then its reverse."""
        return self[np.add.outer(np.arange(0, len(self), 2), (0, 1, 1, 0)).ravel()]

    def lines(self) -> Bytes:
        if not len(self):
            return np.empty(0, np.uint8)
        sizes = self.stops - self.starts + 1
        places = np.cumsum(sizes) - sizes
        lines = np.empty(places[-1] + sizes[-1], np.uint8)
        # Lines of one size are items of one type, which numpy copies whole.
        order = order_of_small(sizes)
        for a, b in pairwise([*run_starts(sizes[order]).tolist(), len(order)]):
            alike, item = order[a:b], f"V{sizes[order[a]]}"
            found = _at_every_byte(self.data, item)[self.starts[alike]]
            _at_every_byte(lines, item)[places[alike]] = found
        return lines

    def owners(self, count: int) -> Indices:
        """A number below `count` for each name, which is the same in every process."""
        hashes, long = self._words(), np.flatnonzero(self.stops - self.starts > _WORD)
        hashes[long] = np.fromiter(map(xxh3_64_intdigest, self[long]), np.uint64, len(long))
        for _ in range(2):
            hashes ^= hashes >> 32
            hashes *= _MIXER
        return ((hashes >> 32) * count >> 32).astype(np.int64)

    def numbered(self) -> tuple["Names", Indices]:
        """The distinct names in order of appearance, and each name's number among those."""
        is_short = self.stops - self.starts <= _WORD
        short, long = np.flatnonzero(is_short), np.flatnonzero(~is_short)
        firsts = np.empty(len(self), np.int64)  # Where each name first appears.
        firsts[short] = short[_first_equal(self[short]._words())]
        seen: dict[bytes, int] = {}
        firsts[long] = np.fromiter(map(seen.setdefault, self[long], long.data), np.int64, len(long))
        is_new = firsts == np.arange(len(self))
        return self[np.flatnonzero(is_new)], np.cumsum(is_new)[firsts] - 1

    def _words(self) -> NDArray[np.uint64]:
        """The first 8 bytes of each name as an integer."""
        words: NDArray[np.uint64] = _at_every_byte(self.data, "<u8")[self.starts]
        return words | _FILLING.take(self.stops - self.starts, mode="clip")


def _at_every_byte(buffer: Bytes | bytes, dtype: str) -> NDArray[Any]:
    """A view whose item i begins at byte i."""
    return np.ndarray(len(buffer) - np.dtype(dtype).itemsize + 1, dtype, buffer, strides=(1,))


def _first_equal(words: NDArray[np.uint64]) -> Indices:
    """For each word, the position of the first that equals it. np.unique sorts far more slowly."""
    order = np.argsort(words)
    runs = run_starts(words[order])
    firsts = np.empty_like(order)
    firsts[order] = np.repeat(np.minimum.reduceat(order, runs), np.diff(runs, append=len(order)))
    return firsts
