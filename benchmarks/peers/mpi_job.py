"""Any netcdc job under MPI, with the job's own code, so that only the machinery differs.

mpi_job.py JOB INPUT OUTPUT WAVES, on 7 ranks. As in netcdc's default run, one process reads the
input and writes the output, and each file and function has three replicas. The shuffle is one
uncoded Alltoall a round. Nothing is sealed or checked.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from mpi4py import MPI
from mpi4py.util.pkl5 import Intracomm

import netcdc
from netcdc.jobs import calls, sources
from netcdc.jobs.catalog import find_job

world = Intracomm(MPI.COMM_WORLD)  # Its messages carry arrays without pickling their bytes.
rank = world.rank
plan = netcdc.build_plan(design="pg:2,2")
setting = netcdc.Setting(len(plan.files), len(plan.functions), {}, None, 256 << 20)
mine = plan.functions_of(rank)


def place(job, path, waves):
    """The sample, and this rank's slices by their number."""
    sample, dealt = None, [{} for _ in range(world.size)]
    if rank == 0:
        source, count = sources.open_files(job.reads, [path]), waves * setting.files
        sample = source.sample()
        for index in range(count):
            data = source.read(index, count)
            for holder in plan.files[index % setting.files]:
                dealt[holder][index] = data
    return world.bcast(sample), world.scatter(dealt)


def shuffle(mapped):
    """`mapped` has the holders and the IVs of each piece. Gives each function's IVs by piece."""
    outgoing = [[] for _ in range(world.size)]
    for piece, (holders, values) in mapped.items():
        for function, reducers in enumerate(plan.functions):
            for turn, receiver in enumerate(reducers, function):
                if receiver not in holders and holders[turn % len(holders)] == rank:
                    outgoing[receiver].append((function, piece, values[function]))
    found = {q: {piece: values[q] for piece, (_, values) in mapped.items()} for q in mine}
    for each in world.alltoall(outgoing):
        for function, piece, value in each:
            found[function][piece] = value
    return {function: dict(sorted(values.items())) for function, values in found.items()}


def compute(job, sample, slices):
    driver, statics = calls.Driver(job, sample, setting), {function: {} for function in mine}
    round = driver.first()

    def context(partition=None, origins=()):
        static = dict(statics.get(partition, {}))
        return netcdc.Context(setting, round.shared, partition, origins, static)

    mapped = {
        (None, index): (
            plan.files[index % setting.files],
            calls.call_map(round, job.reads.parse(slices.pop(index)), context()),
        )
        for index in list(slices)
    }
    while True:
        blocks, notes = {}, {}
        for function, values in shuffle(mapped).items():
            reducing = context(function, [origin for origin, _ in values if origin is not None])
            blocks[function] = list(calls.call_reduce(round, list(values.values()), reducing))
            notes[function], statics[function] = reducing.note, reducing.static
        notes = {q: note for each in world.allgather(notes) for q, note in each.items()}
        if not (following := driver.next([notes[q] for q in sorted(notes)])):
            return {q: list(calls.call_finish(round, blocks[q], context(q))) for q in mine}
        round = following
        mapped = {
            (q, index): (plan.functions[q], calls.call_map(round, block, context(q)))
            for q in mine
            for index, block in enumerate(blocks[q])
        }


def write(parts, folder):
    kept = {q: parts[q] for q in mine if plan.functions[q][q % len(plan.functions[q])] == rank}
    for each in world.gather(kept) or ():
        Path(folder).mkdir(exist_ok=True)
        for function, blocks in each.items():
            with Path(folder, f"part-{function:05d}").open("wb") as file:
                file.writelines(np.asarray(block).data for block in blocks)
                file.flush()
                os.fsync(file.fileno())


def main(name, path, folder, waves):
    job = find_job(name)
    sample, slices = place(job, path, int(waves))
    world.barrier()
    began = time.monotonic()
    parts = compute(job, sample, slices)
    if ends := world.gather(time.monotonic()):
        print(max(ends) - began)
    write(parts, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
