"""Sums of parts over GF(256). A coefficient of 1 is a plain XOR, and touches no table.

Every buffer stands for itself followed by zeros, so buffers of different lengths add up.
"""

from collections.abc import Callable, Sequence

import numpy as np

from netcdc.buffers import Bytes
from netcdc.fields import TIMES
from netcdc.plans.plan import Part, Term
from netcdc.plans.systems import System

Known = Callable[[Part], Bytes]

# Scaling holds the GIL and makes two copies. A stride keeps the wait short and the copies in cache.
STRIDE = 64 << 10


def encode(terms: Sequence[Term], known: Known, out: Bytes) -> None:
    """Write the sum of `terms` into `out`, which is as long as the longest of them."""
    first, *rest = terms
    start = known(first.symbol)
    if rest and first.coefficient == rest[0].coefficient == 1:
        short, start = sorted((start, known(rest.pop(0).symbol)), key=len)
        np.bitwise_xor(short, start[: len(short)], out=out[: len(short)])
        out[len(short) : len(start)] = start[len(short) :]
    else:
        _assign(out, start, first.coefficient)
    out[len(start) :] = 0
    for term in rest:
        _add(out, known(term.symbol), term.coefficient)


def solve(system: System, received: Sequence[Bytes], known: Known) -> list[Bytes]:
    """The system's outputs, each at least as long as its part. Overwrites `received`."""
    rows = list(received)
    for row, terms in zip(rows, system.known, strict=True):
        for term in terms:
            _add(row, known(term.symbol), term.coefficient)
    for target, source, coefficient in system.steps:
        if target == source:
            _assign(rows[target], rows[target], coefficient)
            continue
        if (missing := len(rows[source]) - len(rows[target])) > 0:
            rows[target] = np.concatenate((rows[target], np.zeros(missing, np.uint8)))
        _add(rows[target], rows[source], coefficient)
    return [rows[row] for row in system.rows]


def _add(target: Bytes, source: Bytes, coefficient: int) -> None:
    if coefficient == 1:
        target[: len(source)] ^= source
        return
    for start in range(0, len(source), STRIDE):
        scaled = _scaled(source[start : start + STRIDE], coefficient)
        target[start : start + len(scaled)] ^= scaled


def _assign(target: Bytes, source: Bytes, coefficient: int) -> None:
    if coefficient == 1:
        target[: len(source)] = source
        return
    for start in range(0, len(source), STRIDE):
        scaled = _scaled(source[start : start + STRIDE], coefficient)
        target[start : start + len(scaled)] = scaled


def _scaled(source: Bytes, coefficient: int) -> Bytes:
    # A bytearray translates faster than bytes, which also checks whether anything changed.
    return np.frombuffer(bytearray(source.data).translate(TIMES[coefficient]), np.uint8)
