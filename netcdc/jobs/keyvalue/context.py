"""What a mapper, combiner or reducer gets for a parameter named `context`."""

from collections.abc import Callable
from typing import Any

from netcdc.jobs.keyvalue import codec
from netcdc.jobs.keyvalue.statics import Statics

Gather = Callable[[list[Any]], Any]

_NOTES_WAITING = 4096
_NOTES_BYTES = 1 << 20
_UNREAD: Any = object()
_ROUNDING = 1e-9  # How far, relative to the notes, floats may differ when grouped another way.


def fold(gather: Gather, notes: list[bytes]) -> bytes | None:
    """What `gather` makes of some encoded notes, if there are any.

    How notes are grouped depends on the workers. So a number is worked out again from two groups,
    which exposes a gather such as `len` or a mean.
    """

    def gathered(some: list[bytes]) -> bytes:
        return codec.encode(gather(list(map(codec.decode, some))))

    if not notes:
        return None
    result = gathered(notes)
    if len(notes) == 1 or gather in (sum, max, min, any, all):
        return result
    if type(whole := codec.decode(result)) in (int, float):
        regrouped = codec.decode(gathered([gathered(notes[:1]), gathered(notes[1:])]))
        if _differ(whole, regrouped, notes):
            raise ValueError(
                f"gather gives {whole} for some notes, but {regrouped} when applied to its own "
                "results. For a count, note 1 and sum. For a mean, note np.array([value, 1])."
            )
    return result


def _differ(whole: float, regrouped: Any, notes: list[bytes]) -> bool:
    if float not in (type(whole), type(regrouped)):
        return bool(whole != regrouped)
    scale = abs(whole) + sum(abs(note) for note in map(codec.decode, notes) if type(note) is float)
    return bool(abs(whole - regrouped) > _ROUNDING * scale)


class StageContext:
    """What a job may use has no underscore. The rest is for the map and the reduce."""

    def __init__(self, shared: Any, gather: Gather | None = None) -> None:
        self._shared = shared
        self._gather = gather  # Only a reducer's context has one.
        self._notes: list[bytes] = []
        self._noted = 0  # Their bytes.
        self._statics: Statics | None = None  # Of the current bucket.
        self._key: Any = None
        self._static = _UNREAD  # The current key's, once the job's code has had it in its hands.

    @property
    def shared(self) -> Any:
        """What the round before gathered."""
        return self._shared

    @property
    def static(self) -> Any:
        """What a reducer last left for this key, or None. It stays on the key's workers."""
        if self._static is _UNREAD:
            if not (encoded := self._statics and self._statics.get(self._key)):
                return None
            self._static = codec.decode(encoded)
        return self._static

    @static.setter
    def static(self, value: Any) -> None:
        if self._gather is None:
            raise AttributeError("Only a reducer can set context.static.")
        self._static = value

    def note(self, value: Any) -> None:
        """Add `value`, as it is now, to what this round gathers."""
        if self._gather is None:
            raise AttributeError("Only a reducer can call context.note.")
        self._notes.append(codec.encode(value))
        self._noted += len(self._notes[-1])
        if len(self._notes) >= _NOTES_WAITING or self._noted > _NOTES_BYTES + len(self._notes[0]):
            gathered = self._gathered()
            assert gathered is not None
            self._notes, self._noted = [gathered], len(gathered)

    def _gathered(self) -> bytes | None:
        return fold(self._gather, self._notes) if self._gather else None

    def _leave_key(self) -> None:
        """Keep what a reducer has made of the static value, by assignment or in place."""
        if self._static is _UNREAD:
            return
        assert self._statics
        encoded, self._static = codec.encode(self._static), _UNREAD
        if encoded != self._statics.get(self._key):
            if self._gather is None:
                raise ValueError("Only a reducer can change context.static. Change a copy of it.")
            self._statics.set(self._key, encoded)

    def _undoer(self) -> Callable[[], None]:
        """A function that takes back what the next call of the reducer does here."""
        notes, noted = self._notes.copy(), self._noted

        def undo() -> None:
            self._notes, self._noted, self._static = notes, noted, _UNREAD

        return undo
