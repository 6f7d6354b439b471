"""The values of a key that are too many for memory, standing in for their list.

It does what can be done a chunk at a time: `len`, loops, `in` and indexing. Anything else raises
ListNeeded, and the reducer is then called again with a real list. So the size of a key changes
how much memory its reducer takes, and never what it yields.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NoReturn

from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec
from netcdc.jobs.keyvalue.sorting import SortedRun, Sorter

_JUMPS = 8  # Indexing may decode each chunk this many times before a list is the cheaper.


class ListNeeded(TypeError):
    """Also the type of error that C code raises where it wants a real list."""


class LongList(Sequence[Any]):
    """`read()` gives the frozen values, as a Sorter takes them. `kinds` are their types."""

    def __init__(
        self,
        read: Callable[[], Iterable[tuple[Sequence[Any], int]]],
        length: int,
        kinds: set[type],
        context: Context,
    ) -> None:
        self.fell_short = False  # In case the reducer catches ListNeeded.
        self._read, self._length, self._sorter = read, length, Sorter(kinds, context)
        self._open: tuple[int, list[Any]] = (-1, [])  # The chunk that was decoded last.
        self._changeable: set[int] = set()  # Chunks that gave out lists, dicts and the like.
        self._jumps = 0

    def as_list(self) -> list[Any]:
        self._open = (-1, [])
        return list(chain.from_iterable(codec.decode(chunk.data.data) for chunk in self._run))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list  # For isinstance. A subclass would look empty to C code, such as heapq.

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._chunk, range(len(self._run))))

    def __reversed__(self) -> Iterator[Any]:
        chunks = map(self._chunk, reversed(range(len(self._run))))
        return chain.from_iterable(map(reversed, chunks))

    def __getitem__(self, index: Any) -> Any:
        try:
            place = range(self._length)[index]
        except IndexError:
            raise IndexError("list index out of range") from None
        if isinstance(place, range):
            return [self[each] for each in place]
        number = bisect_right(self._starts, place) - 1
        if number != self._open[0]:
            self._jumps += 1
            if self._jumps > _JUMPS * len(self._run):
                self._need_list()
        return self._chunk(number)[place - self._starts[number]]

    def count(self, value: Any) -> int:
        return sum(self._chunk(number).count(value) for number in range(len(self._run)))

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(list, name):
            self._need_list()
        raise AttributeError(f"'list' object has no attribute {name!r}")

    def _need_list(self, *arguments: Any) -> NoReturn:
        self.fell_short = True
        raise ListNeeded("These values are too many to keep beyond the call of their reducer.")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _need_list
    __add__ = __radd__ = __mul__ = __rmul__ = __setitem__ = __delitem__ = _need_list
    __repr__ = __reduce_ex__ = __sizeof__ = index = _need_list

    @cached_property
    def _run(self) -> SortedRun:
        return self._sorter.sort(self._read())

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((chunk.length for chunk in self._run), initial=0))

    def _chunk(self, number: int) -> list[Any]:
        if number != self._open[0]:
            if number in self._changeable:  # A list would show what was done to them since.
                self._need_list()
            values = self._run[number].frozen()
            if not codec.is_thawed(values):
                self._changeable.add(number)
                values = codec.thaw(values)
            self._open = number, values
        return self._open[1]
