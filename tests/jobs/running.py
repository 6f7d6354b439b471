"""Runs a job in this process, as a worker would get it, and records the size of every IV."""

import pickle
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from netcdc.buffers import as_bytes
from netcdc.jobs import shipping
from netcdc.jobs.catalog import find_job
from netcdc.jobs.job import Setting
from netcdc.jobs.reference import run_locally
from netcdc.jobs.sources import Source, open_files

SIZES = []  # For each round, the partition and IV lengths of each batch of its map.


def _measured(map, data, context):
    made = map(data, context)
    for batch in [made] if isinstance(made, list | tuple) else made:
        SIZES[-1].append((context.partition, [len(as_bytes(buffer)) for buffer in batch]))
        yield batch


@dataclass
class Result:
    parts: list
    sizes: list

    def excess(self, round=0):
        """The bytes that XOR of v[a,b] with v[b,a] sends in each wave, over the ideal 3/7."""
        calls = self.sizes[round]
        files = [
            [row for i, (p, row) in enumerate(calls) if (i % 7 if p is None else p) == file]
            for file in range(7)
        ]
        lengths = np.zeros((max(map(len, files)), 7, 7))
        for file, rows in enumerate(files):
            lengths[: len(rows), file] = rows
        sent = np.triu(np.maximum(lengths, lengths.transpose(0, 2, 1)), 1).sum()
        return sent / lengths.sum() / (3 / 7)


def run(job, input, *, size=7, waves=1, params=None, rounds=None, memory=1 << 28, encoding="utf-8"):
    job = find_job(job)

    def measured_rounds(sample, setting):
        steps, notes = job.rounds(sample, setting), None
        while True:
            try:
                round = steps.send(notes)
            except StopIteration:
                return
            SIZES.append([])
            round = pickle.loads(shipping.dumps(round))
            notes = yield replace(round, map=_StaysHere(_measured, round.map))

    SIZES.clear()
    if not isinstance(input, Source):
        paths = input if isinstance(input, list) else [input]
        input = open_files(job.reads, list(map(str, paths)), encoding, None)
    slices = [partial(input.read, index, size * waves) for index in range(size * waves)]
    setting = Setting(size, size, params or {}, rounds, memory)
    blocks = run_locally(replace(job, rounds=measured_rounds), setting, slices, input.sample())
    return Result([b"".join(block.data for block in part) for part in blocks], SIZES.copy())


class _StaysHere(partial):
    """Keeps the Driver from pickling the measurements with each round."""

    def __reduce__(self):
        return str, ()
