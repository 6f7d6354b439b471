"""How much larger than its slice the output of a job's first map is, so that slices can shrink."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from netcdc.buffers import Bytes
from netcdc.jobs import calls, trial
from netcdc.jobs.formats import Band
from netcdc.jobs.job import Job, Round, Setting

_TRIED_BYTES = 64 << 10  # Of the sample, at most.
_STEP = 4  # Each try has this many times the records of the one before.
# Slices have room for this much anyway. A map that combines looks worse on a sample than it is.
_ORDINARY, _ORDINARY_COMBINING = 2, 16


def expansion(job: Job, round: Round, sample: Bytes, setting: Setting) -> float:
    """The bytes that the map makes of each further byte of input, or 1 if that is ordinary."""
    function = round.map.func if isinstance(round.map, partial) else round.map
    module = inspect.getmodule(function)
    if not len(sample) or (module and module.__name__.startswith("netcdc.")):
        return 1  # Our own maps expand little, or bound their batches.
    slope = trial.last_estimate(partial(_slopes, job, round, sample, setting)) or 0
    return slope if slope > (_ORDINARY_COMBINING if job.combines else _ORDINARY) else 1


def _slopes(job: Job, round: Round, sample: Bytes, setting: Setting) -> Iterator[float]:
    """Growth and not size, since some maps make a large table even of one record."""
    data = job.reads.parse(sample)
    records = data.rows if isinstance(data, Band) else data
    if isinstance(data, str):
        records = [f"{line}\n" for line in data.split("\n")[:-1]]
    record_bytes = len(sample) / len(records)

    def largest_batch(count: int) -> int:
        some: Any = records[:: len(records) // count][:count]
        if isinstance(data, str):
            some = "".join(some)
        elif not isinstance(data, list):
            some = replace(data, rows=some.copy()) if isinstance(data, Band) else some.copy()
        batches = calls.map_batches(round, some, calls.new_context(setting, round))
        return max(sum(map(len, batch)) for batch in batches)

    least, count = largest_batch(1), 1
    while count < len(records):
        count = min(count * _STEP, len(records))
        grown = largest_batch(count) - least
        yield grown / ((count - 1) * record_bytes)
        if count * record_bytes > _TRIED_BYTES or grown * _STEP > setting.memory / 2:
            return
