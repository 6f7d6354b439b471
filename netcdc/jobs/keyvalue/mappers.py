"""The map of a key/value job: the user's mapper and combiner, from records or pairs to pages."""

import gc
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from netcdc.buffers import Bytes
from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec, pages
from netcdc.jobs.keyvalue.groups import encode_groups, encode_singles
from netcdc.jobs.keyvalue.pairs import (
    Call,
    Pairs,
    StageContext,
    blame,
    naming_the_key,
    static_pages,
)

Groups = dict[Any, list[Any]]

_CONTAINER_BYTES = 512  # A generous size for one of the objects that the collector counts.


def map_block(mapper: Call, combiner: Call | None, data: Any, context: Context) -> list[bytes]:
    with collecting_seldom(context.setting.memory):
        return _map_and_combine(mapper, combiner, data, context)


def _map_and_combine(
    mapper: Call, combiner: Call | None, data: Any, context: Context
) -> list[bytes]:
    table, gathered = context.shared
    shared = codec.decode(gathered)
    user = StageContext(shared)
    groups: Groups = defaultdict(list)
    if context.partition is None:
        map_records(mapper.bind(user), records_of(data), groups)
    else:
        pairs = _reduced_pairs(data, context, user if mapper.takes_context else None)
        _regroup(mapper.bind(user), pairs, groups)
    scatter = partial(pages.scatter, table=table, functions=context.setting.functions)
    if combiner is not None:
        origins = list(reversed(groups))
        keys, values = _combine(combiner.bind(StageContext(shared)), groups)
        if len(keys) == len(origins) and all(map(operator.is_, keys, origins)):
            return scatter(keys, values, encode=partial(naming_the_key, encode_singles))
        map_records(lambda pair: [pair], zip(keys, values, strict=True), groups)
    return scatter(groups, groups.values(), encode=partial(naming_the_key, encode_groups))


def records_of(data: str | list[Any]) -> list[Any]:
    return data.split("\n")[:-1] if isinstance(data, str) else data


def map_records(mapper: Pairs, records: Iterable[Any], groups: Groups) -> None:
    record = None
    try:
        for record in records:
            for key, value in mapper(record) or ():
                groups[key].append(value)
    except Exception as error:
        blame(error, "Record", record)
        raise


def _regroup(mapper: Pairs, pairs: Iterable[tuple[Any, Any]], groups: Groups) -> None:
    pair = (None, None)
    try:
        for pair in pairs:
            for key, value in mapper(*pair) or ():
                groups[key].append(value)
    except Exception as error:
        blame(error, "Record", pair)
        raise


def _combine(combiner: Pairs, groups: Groups) -> tuple[list[Any], list[Any]]:
    """The keys and the values that the combiner yields. Empties `groups`, from its end."""
    keys, values = [], []
    origin = None
    try:
        while groups:
            origin, group = groups.popitem()  # Freed while it is still in the cache.
            for key, value in combiner(origin, group) or ():
                keys.append(key)
                values.append(value)
    except Exception as error:
        blame(error, "Key", origin)
        raise
    return keys, values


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
    statics = static_pages(context)
    for bucket, contents in pages.pages(block):
        keys, values, origins = codec.decode(contents)
        if user is not None:
            user._open_bucket(statics.get(bucket))
        for pair, origin in zip(zip(keys, values, strict=True), origins or keys, strict=True):
            if user is not None:
                user._key = origin
            yield pair
