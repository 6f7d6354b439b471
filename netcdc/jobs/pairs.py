"""The workers' side of a key/value job: calling the user's functions on blocks of pairs.

Between rounds, a block is a run of pages of (keys, values, origins). An origin is the key that the
reducer was called for; it finds that key's static value, which lies in a page of the same bucket.
"""

import gc
import operator
import reprlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from netcdc.buffers import Bytes
from netcdc.jobs import codec, pages
from netcdc.jobs.groups import decode_groups, encode_groups, encode_singles
from netcdc.jobs.job import Context

Pairs = Callable[..., Iterable[tuple[Any, Any]] | None]
Groups = dict[Any, list[Any]]

_BATCH = 4096  # Pairs or notes that wait as objects.
_CONTAINER_BYTES = 512  # A generous size for one of the objects that the collector counts.
_STATIC = "by key"

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200
_brief.maxdict = _brief.maxlist = _brief.maxtuple = 12


class StageContext:
    """What a mapper, combiner or reducer gets for a parameter named `context`."""

    def __init__(self, shared: Any, gather: Callable[[list[Any]], Any] | None = None) -> None:
        self.shared = shared  # What the round before gathered.
        self._gather = gather  # Only a reducer's context has one.
        self._notes: list[Any] = []
        self._statics: dict[Any, Any] = {}  # Of the current bucket.
        self._key: Any = None
        self._changed = False

    @property
    def static(self) -> Any:
        """What a reducer last stored for this key, or None. It stays on the key's workers."""
        return self._statics.get(self._key)

    @static.setter
    def static(self, value: Any) -> None:
        if self._gather is None:
            raise AttributeError("Only a reducer can set context.static.")
        self._statics[self._key] = value
        self._changed = True

    def note(self, value: Any) -> None:
        """Add `value` to what this round gathers."""
        if self._gather is None:
            raise AttributeError("Only a reducer can call context.note.")
        self._notes.append(value)
        if len(self._notes) >= _BATCH:
            self._notes = [self._gather(self._notes)]


@dataclass(frozen=True)
class Call:
    """A user's function with its --param values."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    takes_context: bool

    def bind(self, context: StageContext) -> Callable[..., Any]:
        arguments = {**self.arguments, "context": context} if self.takes_context else self.arguments
        return partial(self.function, **arguments) if arguments else self.function


def records_of(data: str | list[Any]) -> list[Any]:
    return data.split("\n")[:-1] if isinstance(data, str) else data


def _blame(error: Exception, what: str, subject: Any) -> None:
    if error.__traceback__ and not error.__traceback__.tb_next:  # Raised by our loop itself.
        error.add_note("It must yield (key, value) pairs, with keys that a dict would accept.")
    error.add_note(f"{what}: {_brief.repr(subject)}")


def map_records(mapper: Pairs, records: Iterable[Any], groups: Groups) -> None:
    record = None
    try:
        for record in records:
            for key, value in mapper(record) or ():
                groups[key].append(value)
    except Exception as error:
        _blame(error, "Record", record)
        raise


def _regroup(mapper: Pairs, pairs: Iterable[tuple[Any, Any]], groups: Groups) -> None:
    pair = (None, None)
    try:
        for pair in pairs:
            for key, value in mapper(*pair) or ():
                groups[key].append(value)
    except Exception as error:
        _blame(error, "Record", pair)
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
        _blame(error, "Key", origin)
        raise
    return keys, values


@contextmanager
def _collecting_seldom(memory: int) -> Iterator[None]:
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


def _static_pages(context: Context) -> dict[int, memoryview]:
    return dict(pages.pages(context.static[_STATIC])) if _STATIC in context.static else {}


def _reduced_pairs(block: Bytes, context: Context, user: StageContext | None) -> Iterator[Any]:
    """The block's pairs. As each is taken, `user` turns to its static value."""
    statics = _static_pages(context)
    for bucket, contents in pages.pages(block):
        keys, values, origins = codec.decode(contents)
        if user is not None:
            user._statics = codec.decode(statics[bucket]) if bucket in statics else {}
        for pair, origin in zip(zip(keys, values, strict=True), origins or keys, strict=True):
            if user is not None:
                user._key = origin
            yield pair


def map_block(mapper: Call, combiner: Call | None, data: Any, context: Context) -> list[bytes]:
    with _collecting_seldom(context.setting.memory):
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
            return scatter(keys, values, encode=partial(_naming_the_key, encode_singles))
        map_records(lambda pair: [pair], zip(keys, values, strict=True), groups)
    return scatter(groups, groups.values(), encode=partial(_naming_the_key, encode_groups))


def _naming_the_key(
    encode: Callable[[list[Any], list[Any]], bytes], keys: list[Any], values: list[Any]
) -> bytes:
    try:
        return encode(keys, values)
    except (TypeError, ValueError):
        for key, value in zip(keys, values, strict=True):
            try:
                encode([key], [value])
            except (TypeError, ValueError) as error:
                _blame(error, "Key", key)
                raise
        raise


def reduce_pieces(
    reducer: Call,
    gather: Callable[[list[Any]], Any],
    last: bool,
    pieces: Sequence[Bytes],
    context: Context,
) -> Iterator[bytes]:
    user = StageContext(codec.decode(context.shared[1]), gather)
    function = reducer.bind(user)
    statics: dict[int, Any] = _static_pages(context)
    changed = False

    def parts() -> Iterator[bytes]:
        nonlocal changed
        for bucket, found in pages.merge(pieces):
            known = reducer.takes_context and bucket in statics
            user._statics, user._changed = codec.decode(statics[bucket]) if known else {}, False
            groups = decode_groups(found, context.setting.memory)
            for keys, values, origins in _batches(function, groups, user):
                if last:
                    yield _naming_the_key(codec.json_lines, keys, values)
                else:
                    encode = partial(_encode_pairs, origins=origins)
                    yield pages.page(bucket, _naming_the_key(encode, keys, values))
            if user._changed and not last:
                statics[bucket], changed = codec.encode(user._statics), True

    yield from pages.blocks(parts(), context.setting.memory)
    if changed:
        context.static[_STATIC] = b"".join([pages.page(*item) for item in sorted(statics.items())])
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
                if len(keys) == _BATCH:
                    yield keys, values, origins
                    keys, values, origins = [], [], []
        except Exception as error:
            _blame(error, "Key", origin)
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
        yield b"".join(_naming_the_key(codec.json_lines, *page[:2]) for page in decoded)
