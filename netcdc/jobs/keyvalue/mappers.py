"""The map of a key/value job: the user's mapper and combiner, from records or pairs to pages.

Pairs are grouped in memory until it is full. Then they are combined and handed over, and the
mapper goes on. Each value so passes through the combiner exactly once, however large the job.
"""

import gc
import operator
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from msgpack import ExtType

from netcdc.buffers import Bytes
from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec, pages
from netcdc.jobs.keyvalue.context import StageContext
from netcdc.jobs.keyvalue.grouping import Lot, group_pairs
from netcdc.jobs.keyvalue.groups import encode_groups, encode_ones, encode_singles
from netcdc.jobs.keyvalue.keys import snapshot_key, thaw_key
from netcdc.jobs.keyvalue.pairs import UserFunction, call_for_each_key, naming_the_key
from netcdc.jobs.keyvalue.statics import Statics

_CONTAINER_BYTES = 512  # A generous size for one of the objects that the collector counts.
_TEXT_STEP = 1 << 16  # Characters split into lines at once.


def map_block(
    mapper: UserFunction, combiner: UserFunction | None, data: Any, context: Context
) -> Iterator[list[bytes]]:
    (_, gathered), memory = context.shared, context.setting.memory
    user = StageContext(codec.decode(gathered))
    with collecting_seldom(memory), mapper.bound(user) as function:
        if context.partition is None:
            lots = group_pairs(function, records_of(data), memory // 2)
        else:
            pairs = _reduced_pairs(data, context, user if mapper.takes_context else None)
            lots = group_pairs(lambda pair: function(*pair), pairs, memory // 2)
        made_any = False
        for lot in lots:
            for made in _pages(lot, combiner, context):
                made_any = True
                yield from pages.batches(made, context.setting)
    if not made_any:
        yield [b""] * context.setting.functions


def records_of(data: str | list[Any]) -> Iterator[Any]:
    return chain.from_iterable(_lines(data)) if isinstance(data, str) else iter(data)


def _lines(text: str) -> Iterator[list[str]]:
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _TEXT_STEP) + 1 or len(text)
        yield text[start : stop - 1].split("\n")
        start = stop


def _pages(
    lot: Lot, combiner: UserFunction | None, context: Context
) -> Iterator[list[deque[bytes]]]:
    """Each function's pages for a lot: once, or more often if a combiner expands it."""
    (table, gathered), memory = context.shared, context.setting.memory

    def scatter(keys: Any, values: Any, encode: pages.Encoder) -> list[deque[bytes]]:
        made = pages.scatter(keys, values, table, partial(naming_the_key, encode))
        keys.clear()
        return made

    if combiner is None or not lot.keys:
        if lot.counts is None:
            yield scatter(lot.keys, lot.groups, partial(encode_groups, memory, lot.kinds))
        else:
            yield scatter(lot.keys, lot.counts, partial(encode_ones, memory))
        return
    given = map(thaw_key, lot.keys) if ExtType in set(map(type, lot.keys)) else lot.keys
    groups = lot.groups if lot.kinds <= codec.ATOMS else map(_thawed, lot.groups)
    with combiner.bound(StageContext(codec.decode(gathered))) as function:
        combined = call_for_each_key(
            function, zip(given, groups, strict=True), snapshot_key, memory
        )
        for keys, values, _ in combined:
            is_own = len(keys) == len(lot.keys) and all(map(operator.is_, keys, lot.keys))
            if is_own or len(set(keys)) == len(keys):
                yield scatter(keys, values, partial(encode_singles, memory))
                continue
            regrouped = defaultdict(list)
            for key, value in zip(keys, values, strict=True):
                regrouped[key].append(value)
            encode = partial(encode_groups, memory, set(map(type, values)))
            yield scatter(regrouped, regrouped.values(), encode)
    lot.keys.clear()


def _thawed(values: list[Any]) -> list[Any]:
    return values if codec.is_thawed(values) else codec.thaw(values)


@contextmanager
def collecting_seldom(memory: int) -> Iterator[None]:
    """A map makes a list for each key, and Python's collector would walk them all many times."""
    usual, seldom = gc.get_threshold(), min(memory // _CONTAINER_BYTES, 1 << 30)
    if not 0 < usual[0] < seldom:  # Another thread's map may have seen to it.
        yield
        return
    gc.set_threshold(seldom, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _reduced_pairs(block: Bytes, context: Context, user: StageContext | None) -> Iterator[Any]:
    """The block's pairs. As each is taken, `user` turns to its static value."""
    opened = None
    for bucket, contents in pages.pages(block):
        keys, values, origins = codec.decode(contents)
        if user is None:
            yield from zip(keys, values, strict=True)
            continue
        if bucket != opened:
            opened, user._statics = bucket, Statics(context, bucket)
        for pair, origin in zip(zip(keys, values, strict=True), origins or keys, strict=True):
            if origin != user._key:
                user._leave_key()
                user._key = origin
            yield pair
        user._leave_key()
