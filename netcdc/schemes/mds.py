"""Packing: n symbols reach receivers that each know any c of them in n − c combinations."""

from collections.abc import Sequence
from functools import cache

from netcdc.designs.refusals import refuse_above
from netcdc.fields import INVERSE, TIMES
from netcdc.plans.plan import Term

Symbol = tuple[Term, ...]  # A sum that a receiver either knows whole, or must be sent.

MAX_SYMBOLS = 256  # The length of a Cauchy code over GF(256). XOR has no such limit.


def needs_field(symbols: int, known: int) -> bool:
    return known > 1 and symbols - known > 1


def combine(symbols: Sequence[Symbol], known: int) -> Sequence[Symbol]:
    """The rows of [I | C]. Each has 1 + `known` symbols, the fewest that an MDS code allows."""
    if not known:
        return symbols
    rows = len(symbols) - known
    return [
        own
        + tuple(
            Term(*term[:4], TIMES[weight][term.coefficient]) if weight != 1 else term
            for weight, shared in zip(weights, symbols[rows:], strict=True)
            for term in shared
        )
        for own, weights in zip(symbols, _cauchy(rows, known), strict=False)
    ]


@cache
def _cauchy(rows: int, columns: int) -> list[list[int]]:
    """Every square submatrix is invertible. The first row and column are 1, which costs an XOR."""
    if not needs_field(rows + columns, columns):
        return [[1] * columns] * rows
    refuse_above(MAX_SYMBOLS, rows + columns, "symbols in one MDS code")
    matrix = [[INVERSE[x ^ (rows + y)] for y in range(columns)] for x in range(rows)]
    top = matrix[0]
    matrix = [[TIMES[a][INVERSE[b]] for a, b in zip(row, top, strict=True)] for row in matrix]
    return [[TIMES[a][INVERSE[row[0]]] for a in row] for row in matrix]
