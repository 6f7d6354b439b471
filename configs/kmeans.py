"""k-means on the rows of a 2-D array. The rows stay where they are, and only the centres move.

netcdc run configs/kmeans.py --input points.npy --param k=8 --rounds 10 --output centres/

It starts from k evenly spaced rows. An output line has a centre's number and then its coordinates.
"""

import numpy as np

import netcdc

DEFAULT_K, DEFAULT_STEPS = 8, 10


def by_function(totals, context):
    """Each function gets the rows of its centres."""
    return np.array_split(totals, context.setting.functions)


def pick_rows(band, context):
    """A row of totals is how many points a centre has, and then their sum."""
    k = context.shared
    totals = np.zeros((k, 1 + band.rows.shape[1]))
    for centre in range(k):
        if 0 <= (row := centre * band.height // k - band.start) < len(band.rows):
            totals[centre] = 1, *band.rows[row]
    return by_function(totals, context)


def assign_rows(band, context):
    centres, points = context.shared, band.rows.astype(float, copy=False)
    if not np.isfinite(points).all():
        raise ValueError("The array has NaN or infinity, which no centre is nearest to.")
    # Moved to the centres' mean first, or points far from zero would lose their differences.
    origin = centres.mean(axis=0)
    moved = centres - origin
    nearest = ((moved**2).sum(axis=1) - 2 * (points - origin) @ moved.T).argmin(axis=1)
    sums = [np.bincount(nearest, column, len(centres)) for column in points.T]
    counts = np.bincount(nearest, minlength=len(centres))
    return by_function(np.column_stack([counts, *sums]).astype(float), context)


def add(pieces, context):
    context.note = sum(piece.view(float) for piece in pieces)
    return []


def write(pieces, context):
    centres = context.shared
    for number in by_function(np.arange(len(centres)), context)[context.partition]:
        yield "\t".join(map(repr, [int(number), *centres[number].tolist()])).encode() + b"\n"


def means(notes, centres):
    """A centre that has no point stays where it is."""
    totals = np.concatenate(notes).reshape(len(centres), -1)
    counts = totals[:, :1]
    return np.divide(totals[:, 1:], counts, out=centres.copy(), where=counts > 0)


def read_k(text, rows):
    if not (text.isdecimal() and 0 < int(text) <= rows):
        raise netcdc.InputError(
            f"Bad --param k={text}: give from 1 centre to one for each of the {rows} rows."
        )
    return int(text)


def rounds(sample, setting):
    k = read_k(str(setting.params.get("k", DEFAULT_K)), sample.height)
    if sample.rows.dtype.kind == "c":
        raise netcdc.InputError("The array is complex. Give its two parts columns of their own.")
    notes = yield netcdc.Round(pick_rows, add, k, "start")
    centres = means(notes, np.zeros((k, sample.rows.shape[1])))
    for step in range(1, (setting.rounds or DEFAULT_STEPS) + 1):
        notes = yield netcdc.Round(assign_rows, add, centres, f"step {step}", from_input=True)
        centres = means(notes, centres)
    # The last reduce left no block, so this round maps nothing.
    yield netcdc.Round(by_function, write, centres, "write", last=True)


job = netcdc.Job(
    "kmeans", netcdc.Array(), rounds, combines=True, iterates=True, rereads=True, params=["k"]
)
