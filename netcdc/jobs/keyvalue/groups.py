"""A page of key/value groups: its keys, how many values each has, and all the values in a row.

A reducer gets a key's values in an order that depends on those values alone, and so not on the
workers, the waves or the memory.
"""

import operator
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, chain, islice, pairwise
from typing import Any

from netcdc import residency
from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec, pages
from netcdc.jobs.keyvalue.keys import by_preference, hashes, thaw_key
from netcdc.jobs.keyvalue.longlist import LongList

_SPLITS = range(32)  # The parts into which a bucket is split that is too large for memory.


def encode_groups(
    memory: int, kinds: set[type], keys: list[Any], groups: list[list[Any]]
) -> Iterable[bytes]:
    """`kinds` has the types of all the values."""
    # A mapper that loops over a set yields in an order that differs between processes.
    _sort_each(groups, kinds)
    values: list[Any] = reduce(operator.iadd, groups, [])
    return _encode(keys, list(map(len, groups)), values, _page_bytes(memory))


def encode_ones(memory: int, keys: list[Any], counts: list[int]) -> Iterable[bytes]:
    """Pages in which every value is 1. Bytes hold those in as little room, and pack faster."""
    return _encode(keys, counts, b"\1" * sum(counts), _page_bytes(memory))


def encode_singles(memory: int, keys: list[Any], values: list[Any]) -> Iterable[bytes]:
    """Pages in which each key has one value."""
    return _encode(keys, [1] * len(keys), values, _page_bytes(memory))


def _page_bytes(memory: int) -> int:
    """A page is decoded whole, and takes only a small share of the memory then."""
    return max(64, memory // (8 * pages.OBJECT_GROWTH))


def _encode(
    keys: list[Any], counts: list[int], values: Sequence[Any], limit: int
) -> Iterable[bytes]:
    """Pages of at most `limit` bytes, or of one value."""
    whole = codec.pack((keys, counts if len(values) > len(keys) else None, values))
    if len(whole) <= limit or len(values) == 1:
        return [whole]
    parts = min(len(values), 2 * len(whole) // limit)
    del whole
    ends, made = list(accumulate(counts)), list[bytes]()
    for start, stop in pairwise(len(values) * part // parts for part in range(parts + 1)):
        first, last = bisect_right(ends, start), bisect_left(ends, stop)
        lengths = [b - a for a, b in pairwise([start, *ends[first:last], stop])]
        made += _encode(keys[first : last + 1], lengths, values[start:stop], limit)
    return made


def _sort_each(groups: Iterable[list[Any]], kinds: set[type]) -> None:
    """`kinds` are the types of all the values."""
    if (order := codec.order_of(kinds)) is None:
        deque(map(list.sort, groups), maxlen=0)
        return
    for group in groups:
        if len(group) > 1:
            group.sort(key=order if len(kinds) == 1 else codec.order_of(set(map(type, group))))


class _Loaded:
    """The groups of some pages, in memory and still frozen."""

    def __init__(self) -> None:
        self.groups: defaultdict[Any, list[Any]] = defaultdict(list)
        self.kinds: set[type] = set()
        self.size = 0
        self._has_extensions = False
        self._all_ones = True

    def add(self, page: memoryview) -> None:
        keys, counts, values = codec.unpack(page, self._extension)
        self.size += len(page)
        if type(values) is bytes:
            self.kinds.add(int)
        else:
            self.kinds.update(map(type, values))
            self._all_ones = False
        groups = self.groups
        if counts is None:
            for key, value in zip(keys, values, strict=True):
                groups[key].append(value)
        elif type(values) is bytes:
            for key, count in zip(keys, counts, strict=True):
                groups[key] += [1] * count
        else:
            remaining = iter(values)
            for key, count in zip(keys, counts, strict=True):
                groups[key] += islice(remaining, count)

    def thaw(self) -> Iterable[tuple[Any, list[Any]]]:
        if not self._has_extensions:
            if not self._all_ones:
                _sort_each(self.groups.values(), self.kinds)
            return self.groups.items()
        joined: defaultdict[Any, list[Any]] = defaultdict(list)
        for key in by_preference(self.groups):
            joined[thaw_key(key)] += self.groups.pop(key)
        _sort_each(joined.values(), self.kinds)
        return ((key, codec.thaw(values)) for key, values in joined.items())

    def _extension(self, code: int, data: bytes) -> Any:
        self._has_extensions = True
        return codec.left_frozen(code, data)


def decode_groups(
    found: Sequence[memoryview], context: Context, depth: int = 1
) -> Iterable[tuple[Any, Any]]:
    """Each key in one bucket's pages, with all its values."""
    if not fits(found, context):
        return _split(found, context, depth)
    loaded = _Loaded()
    for page in found:
        loaded.add(page)
        residency.trim()
    return loaded.thaw()


def fits(found: Sequence[memoryview], context: Context) -> bool:
    """Whether the pages can be decoded together. If not, some values may come as a LongList."""
    return len(found) <= 1 or sum(map(len, found)) <= _room(context)


def _room(context: Context) -> int:
    """The bytes of pages that can be decoded at once."""
    return context.setting.memory // pages.OBJECT_GROWTH


def _split(found: Sequence[memoryview], context: Context, depth: int) -> Iterator[tuple[Any, Any]]:
    """Divide the pages by another hash of their keys, until a part fits or has only one key."""
    parts: list[list[memoryview]] = [[] for _ in _SPLITS]
    mixed, first, has_others = _Loaded(), _OneKey(), False
    for page in found:
        residency.trim()
        keys, _, values = codec.unpack(page, codec.left_frozen)
        key = thaw_key(keys[0])
        if all(thaw_key(other) == key for other in keys[1:]):  # It can stay where it lies.
            parts[int(hashes(keys[:1], depth)[0][0]) % len(parts)].append(page)
            has_others = has_others or not first.add(keys, values)
        else:
            has_others = True
            mixed.add(page)
            if mixed.size > _room(context):
                _scatter(mixed, parts, context, depth)
                mixed = _Loaded()
    del keys, values
    if not has_others:
        yield first.key(), LongList(partial(_values_in, found), first.count, first.kinds, context)
        return
    _scatter(mixed, parts, context, depth)
    del mixed
    while parts:
        yield from decode_groups(parts.pop(), context, depth + 1)


class _OneKey:
    """What is known of some pages for as long as they all have the same key."""

    def __init__(self) -> None:
        self.count = 0
        self.kinds: set[type] = set()
        self._frozen: list[Any] = []

    def add(self, keys: Sequence[Any], values: Sequence[Any]) -> bool:
        """Whether this page, whose keys are all equal, has that key too."""
        if self._frozen and thaw_key(keys[0]) != self.key():
            return False
        self._frozen = by_preference([*self._frozen, *keys])[:1]
        self.count += len(values)
        self.kinds.update(map(type, values))
        return True

    def key(self) -> Any:
        return thaw_key(self._frozen[0])


def _scatter(loaded: _Loaded, parts: list[list[memoryview]], context: Context, seed: int) -> None:
    encode = partial(encode_groups, context.setting.memory, loaded.kinds)
    made = pages.scatter(loaded.groups, loaded.groups.values(), _SPLITS, encode, seed)
    for part, contents in pages.pages(context.hold(b"".join(chain.from_iterable(made)))):
        parts[part].append(contents)


def _values_in(found: Sequence[memoryview]) -> Iterator[tuple[Sequence[Any], int]]:
    """The frozen values of each page, and its size."""
    for page in found:
        residency.trim()
        yield codec.unpack(page, codec.left_frozen)[2], len(page)
