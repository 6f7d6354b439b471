"""A page of key/value groups: its keys, how many values each has, and all the values in a row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import Any

from netcdc.jobs.keyvalue import codec
from netcdc.jobs.keyvalue.pages import OBJECT_GROWTH

_Span = tuple[memoryview, int]  # Encoded values, and how many.


def encode_groups(keys: list[Any], groups: list[list[Any]]) -> bytes:
    pack = codec.packer()
    values = codec.plain(list(chain.from_iterable(groups)))
    counts = None
    if len(values) > len(keys):
        counts = list(map(len, groups))
        # A mapper that loops over a set yields in an order that differs between processes.
        key = None if codec.sort_alike(values) else pack
        spans = pairwise(accumulate(counts, initial=0))
        values = [value for a, b in spans for value in sorted(values[a:b], key=key)]
    data: bytes = pack((codec.plain(keys), counts, values))
    return data


def encode_singles(keys: list[Any], values: list[Any]) -> bytes:
    """A page in which each key has one value."""
    data: bytes = codec.packer()((codec.plain(keys), None, codec.plain(values)))
    return data


def decode_groups(pages: list[memoryview], memory: int) -> Iterable[tuple[Any, Any]]:
    """Each key in one bucket's pages, with all its values."""
    room = memory // OBJECT_GROWTH
    if sum(map(len, pages)) > room:
        return _one_at_a_time(pages, room)
    groups: defaultdict[Any, list[Any]] = defaultdict(list)
    for keys, counts, values in map(codec.decode, pages):
        if counts is None:
            for key, value in zip(keys, values, strict=True):
                groups[key].append(value)
        else:
            remaining = iter(values)
            for key, count in zip(keys, counts, strict=True):
                groups[key] += islice(remaining, count)
    return groups.items()


def _one_at_a_time(pages: list[memoryview], room: int) -> Iterator[tuple[Any, Any]]:
    spans: defaultdict[Any, list[_Span]] = defaultdict(list)
    for page in pages:
        reader = codec.unpacker(page)
        reader.read_array_header()
        keys, counts = reader.unpack(), reader.unpack()
        reader.read_array_header()
        for key, count in zip(keys, counts or [1] * len(keys), strict=True):
            start = reader.tell()
            for _ in range(count):
                reader.skip()
            spans[key].append((page[start : reader.tell()], count))
    for key, found in spans.items():
        values = ManyValues(found)
        yield key, values if sum(len(data) for data, _ in found) > room else list(values)


class ManyValues:
    """Values too many for a list. They have a length, and can be looped over again and again."""

    def __init__(self, spans: Sequence[_Span]) -> None:
        self._spans = spans

    def __len__(self) -> int:
        return sum(count for _, count in self._spans)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(codec.unpacker(data) for data, _ in self._spans)
