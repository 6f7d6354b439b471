"""Counts words, as `str.split` finds them. Each slice is counted before it is sent."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from netcdc.buffers import Bytes
from netcdc.jobs.formats import Lines
from netcdc.jobs.job import Context, Job, Round, Rounds, Setting
from netcdc.jobs.keyvalue import codec, pages
from netcdc.jobs.noise import random_shares

_STEP = 1 << 16  # Characters split at once. A list of words is ten times the size of its text.
_SPACE = re.compile(r"\s")  # The same characters as str.split's.
_WORDS_PER_LINE = 10
_VOCABULARY = 100_000


def _map(text: str, context: Context) -> list[bytes]:
    counts: Counter[str] = Counter()
    start = 0
    while start < len(text):
        space = _SPACE.search(text, start + _STEP)
        stop = space.end() if space else len(text)
        counts.update(text[start:stop].split())
        start = stop
    pack = codec.packer()
    made = pages.scatter(counts, counts.values(), context.shared, lambda *row: [pack(row)])
    return [b"".join(each) for each in made]


def _reduce(pieces: Sequence[Bytes], context: Context) -> Iterator[bytes]:
    lines = (_total(found) for _, found in pages.merge(pieces))
    return pages.blocks(lines, context.setting.memory)


def _total(found: list[memoryview]) -> bytes:
    totals: dict[str, int] = {}
    get = totals.get
    for words, counts in map(codec.decode, found):
        for word, count in zip(words, counts, strict=True):
            totals[word] = get(word, 0) + count
    return "".join([f"{word}\t{count}\n" for word, count in totals.items()]).encode()


def _rounds(sample: str, setting: Setting) -> Rounds:
    yield Round(_map, _reduce, pages.even_table(setting, sample), "count", last=True)


def _generate(start: int, stop: int, seed: int) -> Bytes:
    """Lines of made-up words whose frequencies follow Zipf's law."""
    ranks = (_VOCABULARY ** random_shares(seed, start, stop, _WORDS_PER_LINE)).astype(np.intp)
    # A word is its rank in base 26, with zero bytes where a short one has no letter.
    digits = ranks[..., None] // 26 ** np.arange(5)
    letters = np.where(digits > 0, ord("a") + digits % 26, 0).astype(np.uint8)
    letters[:, :, -1] = ord(" ")
    letters[:, -1, -1] = ord("\n")
    return np.extract(letters, letters)


job = Job("wordcount", Lines(), _rounds, _generate, combines=True, params=())
