"""One receiver's share of a plan, compiled into small independent linear systems.

Transmissions that share a part which the receiver lacks form one system. Gaussian elimination runs
once for each distinct matrix, on coefficients alone, and leaves a list of row operations. The
decoder replays that list on the received buffers, in place.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from netcdc.errors import InputError
from netcdc.fields import INVERSE, TIMES
from netcdc.plans.plan import Part, Term, Transmission

MAX_UNKNOWNS = 8192
MAX_STEPS = 500_000
MAX_TOTAL_STEPS = 20_000_000  # In all the systems of a plan. `symmetric` on paley:59 takes 3.4M.
_UNKNOWNS_PER_STEP = 512  # Long rows make steps slow, and the filling in of terms too.

SparseRow = tuple[tuple[int, int], ...]  # (column, coefficient) of each unknown in one equation.


class RowOperation(NamedTuple):
    """Add `coefficient` times row `source` to row `target`; if they are one row, scale it."""

    target: int
    source: int
    coefficient: int


class System(NamedTuple):
    """Take `known[i]` out of input i, run `steps`, and output j is left in row `rows[j]`."""

    inputs: tuple[int, ...]
    outputs: tuple[Part, ...]
    known: tuple[tuple[Term, ...], ...]
    steps: tuple[RowOperation, ...]
    rows: tuple[int, ...]


class Solver:
    """Eliminates for one plan, up to a limit on all its systems together."""

    def __init__(self) -> None:
        self.spent = 0
        # A scheme repeats a few matrices, and one answer can take 40 MB.
        self.solve = lru_cache(maxsize=32)(partial(_solve, self._spend))

    def _spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > MAX_TOTAL_STEPS:
            raise InputError(
                f"The plan's linear systems together pass the limit of {MAX_TOTAL_STEPS:,} "
                "elimination steps. Use sums that tie fewer parts together."
            )


def compile_systems(
    transmissions: Sequence[Transmission],
    files: Collection[int],
    functions: Collection[int],
    solver: Solver | None = None,
) -> list[System]:
    """The systems that give a worker every needed part that `transmissions` determine."""
    solve = (solver or Solver()).solve
    held, reduced = frozenset(files), frozenset(functions)
    lacking = [[term for term in sent.terms if term.file not in held] for sent in transmissions]

    def known(index: int) -> tuple[Term, ...]:
        return tuple([term for term in transmissions[index].terms if term.file in held])

    systems = []
    for linked, unknowns in _components(lacking):
        needed = [part for part in unknowns if part[0] in reduced]
        alone: dict[tuple[int, ...], int] = {
            lacking[i][0][:4]: i for i in reversed(linked) if len(lacking[i]) == 1
        }
        if all(part in alone for part in needed):
            for part in needed:
                index = alone[part]
                scale = INVERSE[lacking[index][0].coefficient]
                steps: tuple[RowOperation, ...] = () if scale == 1 else (RowOperation(0, 0, scale),)
                systems.append(System((index,), (Part(*part),), (known(index),), steps, (0,)))
            continue
        if len(unknowns) > MAX_UNKNOWNS:
            raise _too_tangled(f"{MAX_UNKNOWNS:,} unknown parts")
        column = {part: position for position, part in enumerate(unknowns)}
        matrix = tuple(tuple([(column[t[:4]], t[4]) for t in lacking[i]]) for i in linked)
        used, solved, steps, rows = solve(matrix, tuple([column[part] for part in needed]))
        if solved:
            inputs = tuple([linked[row] for row in used])
            outputs = tuple([Part(*unknowns[position]) for position in solved])
            systems.append(System(inputs, outputs, tuple(map(known, inputs)), steps, rows))
    return systems


def _components(
    lacking: Sequence[Sequence[Term]],
) -> Iterator[tuple[list[int], list[tuple[int, ...]]]]:
    """Each set of equations that unknowns link, in plan order, and those unknowns."""
    equations: dict[tuple[int, ...], list[int]] = {}
    for index, terms in enumerate(lacking):
        for term in terms:
            equations.setdefault(term[:4], []).append(index)
    seen = set()
    for first in range(len(lacking)):
        if first in seen:
            continue
        seen.add(first)
        linked = [first]
        unknowns: list[tuple[int, ...]] = []
        for index in linked:  # Grows as the search goes.
            for term in lacking[index]:
                if sharing := equations.pop(term[:4], None):
                    unknowns.append(term[:4])
                    linked += [other for other in sharing if other not in seen]
                    seen.update(sharing)
        yield sorted(linked), unknowns


def _solve(
    spend: Callable[[int], None], matrix: tuple[SparseRow, ...], needed: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[RowOperation, ...], tuple[int, ...]]:
    """The rows worth reading, the needed columns they determine, the steps, and where each ends."""
    # Pivoting on the rarest unknowns first keeps sparse systems sparse.
    uses = Counter(column for row in matrix for column, _ in row)
    place = {column: at for at, column in enumerate(sorted(uses, key=uses.__getitem__))}
    length = len(place) // _UNKNOWNS_PER_STEP
    elimination = _Elimination(len(place))
    for index, row in enumerate(matrix):
        elimination.add(index, sum(value << 8 * place[column] for column, value in row))
    alone = elimination.isolate()
    spend(len(elimination.steps) * (1 + length) + uses.total() * length)
    solved = tuple(column for column in needed if place[column] in alone)
    rows = [alone[place[column]] for column in solved]

    live, kept = set(rows), []
    for step in reversed(elimination.steps):
        if step.target in live:
            live.add(step.source)
            kept.append(step)
    renumber = {row: at for at, row in enumerate(sorted(live))}
    steps = tuple(
        RowOperation(renumber[target], renumber[source], c) for target, source, c in kept[::-1]
    )
    return tuple(renumber), solved, steps, tuple(renumber[row] for row in rows)


class _Elimination:
    """Gauss-Jordan over GF(256), recording its steps. A row is an int with one byte a column."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.steps: list[RowOperation] = []
        self.pivots: dict[int, tuple[int, int]] = {}  # By leading column: row index, row.

    def add(self, index: int, row: int) -> None:
        while row and len(self.pivots) < self.width:
            column, value = _leading(row)
            if column not in self.pivots:
                if value != 1:
                    row = self._record(index, index, INVERSE[value], row)
                self.pivots[column] = index, row
                return
            source, pivot = self.pivots[column]
            row ^= self._record(index, source, value, pivot)

    def isolate(self) -> dict[int, int]:
        """Substitute back. Returns, by column, each row that is left with a single unknown."""
        pivot_bytes = sum(0xFF << 8 * column for column in self.pivots)
        alone = {}
        for own in sorted(self.pivots, reverse=True):
            index, row = self.pivots[own]
            while others := (row & pivot_bytes) ^ (1 << 8 * own):
                column, value = _leading(others)
                source, pivot = self.pivots[column]
                row ^= self._record(index, source, value, pivot)
            self.pivots[own] = index, row
            if row == 1 << 8 * own:
                alone[own] = index
        return alone

    def _record(self, target: int, source: int, coefficient: int, row: int) -> int:
        """Note a step, and return `row` times its coefficient."""
        if len(self.steps) == MAX_STEPS:
            raise _too_tangled(f"{MAX_STEPS:,} elimination steps")
        self.steps.append(RowOperation(target, source, coefficient))
        if coefficient == 1:
            return row
        return int.from_bytes(row.to_bytes(self.width).translate(TIMES[coefficient]))


def _leading(row: int) -> tuple[int, int]:
    column = ((row & -row).bit_length() - 1) >> 3
    return column, row >> 8 * column & 0xFF


def _too_tangled(limit: str) -> InputError:
    return InputError(
        f"A worker would have to solve one linear system past the limit of {limit}. "
        "Use sums that tie fewer parts together."
    )
