"""The reduce of a key/value job: the user's reducer, from pages to pairs or lines of output."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from netcdc.buffers import Bytes
from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec, pages
from netcdc.jobs.keyvalue.groups import decode_groups
from netcdc.jobs.keyvalue.output import pairs_as_lines
from netcdc.jobs.keyvalue.pairs import (
    BATCH,
    STATIC,
    Call,
    Pairs,
    StageContext,
    blame,
    naming_the_key,
    static_pages,
)


def reduce_pieces(
    reducer: Call,
    gather: Callable[[list[Any]], Any],
    last: bool,
    pieces: Sequence[Bytes],
    context: Context,
) -> Iterator[bytes]:
    user = StageContext(codec.decode(context.shared[1]), gather)
    function = reducer.bind(user)
    statics: dict[int, Any] = static_pages(context)
    changed = False

    def parts() -> Iterator[bytes]:
        nonlocal changed
        for bucket, found in pages.merge(pieces):
            user._open_bucket(statics.get(bucket) if reducer.takes_context else None)
            groups = decode_groups(found, context.setting.memory)
            for keys, values, origins in _batches(function, groups, user):
                if last:
                    yield naming_the_key(pairs_as_lines, keys, values)
                else:
                    encode = partial(_encode_pairs, origins=origins)
                    yield pages.page(bucket, naming_the_key(encode, keys, values))
            if user._changed and not last:
                statics[bucket], changed = codec.encode(user._statics), True

    yield from pages.blocks(parts(), context.setting.memory)
    if changed:
        context.static[STATIC] = b"".join([pages.page(*item) for item in sorted(statics.items())])
    context.note = codec.encode(gather(user._notes)) if user._notes else None, bool(statics)


def _batches(
    reducer: Pairs, groups: Iterable[tuple[Any, Any]], user: StageContext
) -> Iterator[tuple[list[Any], list[Any], list[Any]]]:
    """What the reducer yields, as keys, values and origins."""
    keys: list[Any] = []
    values: list[Any] = []
    origins: list[Any] = []
    for origin, group in groups:
        user._key = origin
        try:
            for key, value in reducer(origin, group) or ():
                keys.append(key)
                values.append(value)
                origins.append(origin)
                if len(keys) == BATCH:
                    yield keys, values, origins
                    keys, values, origins = [], [], []
        except Exception as error:
            blame(error, "Key", origin)
            raise
    if keys:
        yield keys, values, origins


def _encode_pairs(keys: list[Any], values: list[Any], origins: list[Any]) -> bytes:
    # Most reducers yield under their own key, which needs no second copy.
    own = all(map(operator.is_, keys, origins))
    return codec.encode((tuple(keys), tuple(values), None if own else tuple(origins)))


def write_lines(blocks: Sequence[Bytes], context: Context) -> Iterator[bytes]:
    for block in blocks:
        decoded = (codec.decode(contents) for _, contents in pages.pages(block))
        yield b"".join(naming_the_key(pairs_as_lines, *page[:2]) for page in decoded)
