"""What the map and the reduce of a key/value job share: how the user's functions are called.

Between rounds, a block is a run of pages of (keys, values, origins). An origin is the key that the
reducer was called for; it finds that key's static value, which lies in a page of the same bucket.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec, pages

Pairs = Callable[..., Iterable[tuple[Any, Any]] | None]

BATCH = 4096  # Pairs or notes that wait as objects.
STATIC = "by key"  # The name of the static buffer that holds the pages of static values.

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
        if len(self._notes) >= BATCH:
            self._notes = [self._gather(self._notes)]

    def _open_bucket(self, statics: memoryview | bytes | None) -> None:
        """Turn to the bucket with this page of static values."""
        self._statics, self._changed = {} if statics is None else codec.decode(statics), False


@dataclass(frozen=True)
class Call:
    """A user's function with its --param values."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    takes_context: bool

    def bind(self, context: StageContext) -> Callable[..., Any]:
        arguments = {**self.arguments, "context": context} if self.takes_context else self.arguments
        return partial(self.function, **arguments) if arguments else self.function


def static_pages(context: Context) -> dict[int, memoryview]:
    return dict(pages.pages(context.static[STATIC])) if STATIC in context.static else {}


def blame(error: Exception, what: str, subject: Any) -> None:
    """Add the record or key at which the user's function failed to the error."""
    if error.__traceback__ and not error.__traceback__.tb_next:  # Raised by our loop itself.
        error.add_note("It must yield (key, value) pairs, with keys that a dict would accept.")
    error.add_note(f"{what}: {_brief.repr(subject)}")


def naming_the_key(
    encode: Callable[[list[Any], list[Any]], bytes], keys: list[Any], values: list[Any]
) -> bytes:
    """`encode(keys, values)`. If that fails, the error names the first key at fault."""
    try:
        return encode(keys, values)
    except (TypeError, ValueError):
        for key, value in zip(keys, values, strict=True):
            try:
                encode([key], [value])
            except (TypeError, ValueError) as error:
                blame(error, "Key", key)
                raise
        raise
