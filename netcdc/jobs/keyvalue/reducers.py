"""The reduce of a key/value job: the user's reducer, from pages to pairs or lines of output.

Between rounds, a block is a run of pages of (keys, values, origins). An origin is the key that the
reducer was called for; it finds that key's static value, which is kept under the same bucket.
"""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from netcdc.buffers import Bytes
from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec, output, pages
from netcdc.jobs.keyvalue.context import Gather, StageContext
from netcdc.jobs.keyvalue.groups import decode_groups, fits
from netcdc.jobs.keyvalue.longlist import ListNeeded, LongList
from netcdc.jobs.keyvalue.pairs import (
    Pairs,
    UserFunction,
    as_pair,
    as_pairs,
    call_for_each_key,
    naming_the_key,
)
from netcdc.jobs.keyvalue.statics import Statics

_LOT_COST = 256 << 10  # Of the pairs that wait to be encoded. It does not follow the memory.


@dataclass(frozen=True)
class ReducePairs:
    """Its note is what it gathered, whether it has static values, and the shapes of its keys."""

    reducer: UserFunction
    gather: Gather
    is_final: bool  # Whether this is the last stage, so that the pairs may become the output.
    is_last: bool  # Whether they are sure to.

    def __call__(self, pieces: Sequence[Bytes], context: Context) -> Iterator[bytes]:
        user = StageContext(codec.decode(context.shared[1]), self.gather)
        shapes: output.Shapes = set()
        with self.reducer.bound(user) as function:
            parts = self._parts(function, pieces, context, user, shapes)
            yield from pages.blocks(parts, context.setting.memory)
        context.note = user._gathered(), bool(context.static), sorted(shapes)

    def _parts(
        self,
        function: Pairs,
        pieces: Sequence[Bytes],
        context: Context,
        user: StageContext,
        shapes: output.Shapes,
    ) -> Iterator[bytes]:
        takes_context = self.reducer.takes_context
        for bucket, found in pages.merge(pieces):
            if takes_context:
                user._statics = Statics(context, bucket)
            groups = decode_groups(found, context)
            # Most reducers need nothing around their calls, and it would slow a word count.
            is_simple = not takes_context and fits(found, context)
            call = function if is_simple else partial(_call, function, user)
            lots = call_for_each_key(call, groups, codec.snapshot, _LOT_COST)
            for keys, values, origins in lots:
                if self.is_final:
                    shapes |= output.shapes_of(keys)
                if self.is_last:
                    yield naming_the_key(output.pairs_as_lines, keys, values)
                else:
                    # Most reducers yield under their own key, which needs no second copy.
                    is_own = all(map(operator.is_, keys, origins))
                    encode = partial(_encode, None if is_own else codec.freeze(tuple(origins)))
                    yield pages.page(bucket, naming_the_key(encode, keys, values))
            if user._statics and not self.is_last:
                user._statics.save()


def _encode(origins: Sequence[Any] | None, keys: list[Any], values: list[Any]) -> bytes:
    return codec.pack((keys, values, origins))


def _call(reducer: Pairs, user: StageContext, key: Any, values: Any) -> Iterator[Any]:
    user._key = key
    if type(values) is LongList:
        yield from _call_with_long_list(reducer, user, key, values)
    else:
        yield from as_pairs(reducer(key, values))
        user._leave_key()


def _call_with_long_list(
    reducer: Pairs, user: StageContext, key: Any, values: LongList
) -> Iterator[Any]:
    """If the stand-in will not do, call again with a list, and go on from where it failed."""
    done, undo = 0, user._undoer()
    try:
        for pair in as_pairs(reducer(key, values)):
            copy = _detached(as_pair(pair))
            if values.fell_short:
                raise ListNeeded
            yield copy
            done += 1
        if not values.fell_short:
            user._leave_key()
            return
    except Exception as error:
        if not (values.fell_short or isinstance(error, TypeError)):
            raise
    undo()
    yield from islice(as_pairs(reducer(key, values.as_list())), done, None)
    user._leave_key()


def _detached(pair: Iterable[Any]) -> tuple[Any, ...]:
    """A copy. It fails now, while that can be mended, if the pair holds a LongList."""
    pair = tuple(pair)
    frozen = codec.freeze(pair)
    return pair if frozen is pair else tuple(codec.thaw(frozen))


def write_lines(blocks: Sequence[Bytes], context: Context) -> Iterator[bytes]:
    for block in blocks:
        for _, contents in pages.pages(block):
            keys, values, _ = codec.unpack(contents, codec.left_frozen)
            yield naming_the_key(output.pairs_as_lines, keys, values)
