"""The 2-D Fourier transform, as two transposes.

The first map transforms rows, and its reduce transforms columns. The second round only turns the
result back into rows. Every size follows from the array's shape, so buffers carry no headers.
"""

import io
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.fft import fft  # Now, or each forked worker would import it by itself.
from numpy.typing import NDArray

from netcdc.buffers import Buffer, Bytes
from netcdc.errors import InputError
from netcdc.jobs.arrays import cuts
from netcdc.jobs.formats import Array, Band
from netcdc.jobs.job import Context, Job, Round, Rounds, Setting

_BLOCK = 4 << 20


def _at_most_double(rows: NDArray[Any]) -> NDArray[Any]:
    """A long double has unused bytes, which hold anything, and differs between processors."""
    double = {"g": np.float64, "G": np.complex128}.get(rows.dtype.char)
    if double is None:
        return rows
    with np.errstate(over="raise"):
        try:
            return rows.astype(double)
        except FloatingPointError:
            raise InputError(
                "The input has a long double that is too large for float64, in which fft2 works. "
                "Scale the array down."
            ) from None


def _transform(rows: NDArray[Any], dtype: str) -> NDArray[Any]:
    if not rows.size:
        return rows.astype(dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        result = np.ascontiguousarray(fft(_at_most_double(rows)))
    # The sign and the payload of a NaN depend on the processor, and on the order of operands.
    parts = result.view(result.real.dtype)
    parts[np.isnan(parts)] = np.nan
    return result


def _transposed(rows: NDArray[Any], context: Context) -> list[NDArray[Any]]:
    """Each function's columns, as rows."""
    return [rows[:, a:b].T for a, b in pairwise(cuts(rows.shape[1], context.setting.functions))]


def _own(length: int, context: Context) -> int:
    """How many of `length` rows are this function's."""
    assert context.partition is not None
    bounds = cuts(length, context.setting.functions)
    return bounds[context.partition + 1] - bounds[context.partition]


def _side_by_side(pieces: Sequence[Bytes], rows: int, context: Context) -> Iterator[NDArray[Any]]:
    """The pieces, each of `rows` rows, joined from left to right a few rows at a time."""
    parts = [piece.view(context.shared[2]).reshape(rows, -1) for piece in pieces if len(piece)]
    if parts:
        block = min(_BLOCK, context.setting.memory // 8)
        step = max(1, block * rows // sum(part.nbytes for part in parts))
        for start in range(0, rows, step):
            yield np.hstack([part[start : start + step] for part in parts])


def _map_rows(band: Band, context: Context) -> list[NDArray[Any]]:
    return _transposed(_transform(band.rows, context.shared[2]), context)


def _reduce_columns(pieces: Sequence[Bytes], context: Context) -> Iterator[Buffer]:
    _, width, dtype = context.shared
    for columns in _side_by_side(pieces, _own(width, context), context):
        yield _transform(columns, dtype)


def _map_columns(block: Bytes, context: Context) -> list[NDArray[Any]]:
    height, _, dtype = context.shared
    return _transposed(block.view(dtype).reshape(-1, height), context)


def _reduce_rows(pieces: Sequence[Bytes], context: Context) -> Iterator[Buffer]:
    height, width, dtype = context.shared
    rows = _own(height, context)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": dtype, "fortran_order": False, "shape": (rows, width)}
    )
    yield header.getvalue()
    yield from _side_by_side(pieces, rows, context)


def _rounds(sample: Band, setting: Setting) -> Rounds:
    dtype = fft(_at_most_double(np.zeros(1, sample.rows.dtype))).dtype.str
    shared = sample.height, sample.rows.shape[1], dtype
    yield Round(_map_rows, _reduce_columns, shared, "transform")
    yield Round(_map_columns, _reduce_rows, shared, "transpose", last=True)


job = Job("fft2", Array(), _rounds, params=())
