"""A block job: counts each value in a file of 16-bit samples, with no Python step per sample.

netcdc run configs/histogram.py --input samples.raw --output histogram/
"""

import numpy as np

import netcdc

VALUES = 1 << 16


def count(records, context):
    counts = np.bincount(records.view("<u2")[:, 0], minlength=VALUES)
    functions = context.setting.functions
    return [counts[function::functions] for function in range(functions)]


def add(pieces, context):
    totals = sum(piece.view(np.int64) for piece in pieces)
    values = range(context.partition, VALUES, context.setting.functions)
    yield "".join(f"{value}\t{n}\n" for value, n in zip(values, totals, strict=True) if n).encode()


def rounds(sample, setting):
    yield netcdc.Round(count, add, last=True)


job = netcdc.Job("histogram", netcdc.Records(2), rounds, combines=True)
