"""What the map and the reduce of a key/value job share: how the user's functions are called."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import GeneratorType
from typing import Any, NamedTuple, TypeVar

from netcdc.jobs.keyvalue import codec
from netcdc.jobs.keyvalue.classes import OwnClasses
from netcdc.jobs.keyvalue.context import StageContext

Pairs = Callable[..., Iterable[tuple[Any, Any]] | None]
T = TypeVar("T")

_WAITING_COST = 24  # Of a pair's places in the lists of a Yielded.

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200
_brief.maxdict = _brief.maxlist = _brief.maxtuple = 12


@dataclass(frozen=True)
class UserFunction:
    """A user's function with its --param values."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    takes_context: bool
    classes: OwnClasses  # Of all the stages, since it may be given what any of them yielded.

    @contextmanager
    def bound(self, context: StageContext) -> Iterator[Callable[..., Any]]:
        """The function, which may not change what its calls share.

        Which calls would see the change depends on the workers, and a copy for each is too dear.
        """
        before = self._shared(context)
        arguments = {**self.arguments, "context": context} if self.takes_context else self.arguments
        yield partial(self.function, **arguments) if arguments else self.function
        after = self._shared(context)
        for name, encoded in before.items():
            if after.get(name) != encoded:
                function = getattr(self.function, "__name__", "The function")
                raise ValueError(f"{function} changed {name}, which its calls share. Use a copy.")

    def _shared(self, context: StageContext) -> dict[str, bytes]:
        shared = {f"its parameter {name}": value for name, value in self.arguments.items()}
        if self.takes_context:
            shared["context.shared"] = context.shared
        encoded = {}
        for name, value in shared.items():
            with suppress(TypeError, ValueError):  # Such as a model, which may keep a cache.
                encoded[name] = codec.encode(value)
        return encoded


def as_pairs(result: Any) -> Any:
    """What a function returned, if it is not a generator."""
    if isinstance(result, Mapping):
        raise TypeError("It returned a dict, and not (key, value) pairs. Return its .items().")
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], tuple | list):
        raise TypeError(
            f"It returned {_brief.repr(result)}, which may be one pair or two. "
            "Write `yield key, value`, or return a list of such pairs."
        )
    return () if result is None else result


def as_pair(pair: Any) -> Any:
    """What a function yielded, if it is not a tuple. These would unpack, but mean no pair."""
    if isinstance(pair, str | bytes | bytearray | memoryview | Mapping | Set):
        raise TypeError(
            f"A {type(pair).__name__} is no (key, value) pair: {_brief.repr(pair)}. "
            "Write `yield key, value`, or return a list of such pairs."
        )
    return pair


class Yielded(NamedTuple):
    """Frozen pairs, each with its origin: the key for which the function was called."""

    keys: list[Any]
    values: list[Any]
    origins: list[Any]


def call_for_each_key(
    function: Pairs,
    groups: Iterable[tuple[Any, Any]],
    snapshot_key: Callable[[Any], tuple[Any, int]],
    limit: int,
) -> Iterator[Yielded]:
    """What a combiner or reducer yields, in lots that cost about `limit`.

    A word count spends much of its time here, so the commonest types are dealt with in line.
    """
    keys, values, origins = lot = Yielded([], [], [])
    room, number_cost = limit, _WAITING_COST + codec.NUMBER_COST
    for origin, group in groups:
        try:
            result = function(origin, group)
            for pair in result if type(result) is GeneratorType else as_pairs(result):
                key, value = pair if type(pair) is tuple else as_pair(pair)
                if type(key) is str and type(value) is int and value < 1 << 29:
                    room -= len(key) + number_cost
                else:
                    key, key_cost = snapshot_key(key)
                    value, cost = codec.snapshot(value)
                    room -= _WAITING_COST + key_cost + cost
                keys.append(key)
                values.append(value)
                origins.append(origin)
                if room < 0:
                    yield lot
                    keys, values, origins = lot = Yielded([], [], [])
                    room = limit
        except Exception as error:
            blame(error, "Key", origin)
            raise
    if keys:
        yield lot


def blame(error: Exception, what: str, subject: Any) -> None:
    """Add the record or key at which the user's function failed to the error."""
    is_from_our_loop = error.__traceback__ and not error.__traceback__.tb_next
    if is_from_our_loop and not isinstance(error.__cause__, StopIteration):
        error.add_note("It must yield (key, value) pairs, with keys that a dict would accept.")
    error.add_note(f"{what}: {_brief.repr(subject)}")


def naming_the_key(
    encode: Callable[[list[Any], list[Any]], T], keys: list[Any], values: list[Any]
) -> T:
    """`encode(keys, values)`. If that fails, the error names the first key at fault."""
    try:
        return encode(keys, values)
    except (TypeError, ValueError):
        for key, value in zip(keys, values, strict=True):
            try:
                encode([key], [value])
            except (TypeError, ValueError) as error:
                with suppress(UnicodeError):
                    [key] = codec.thaw([key])
                blame(error, "Key", key)
                raise
        raise
