"""The sort as one Alltoallv, with netcdc's own map and reduce, so that only the shuffle differs.

mpi_sort.py RECORDS SEED SCHEME, on 7 ranks. The scheme is classic, or uncoded-unicast for three
replicas of input and output.
"""

import json
import sys
import time

import numpy as np
from mpi4py import MPI

import netcdc
from netcdc.buffers import digest
from netcdc.jobs import calls, sources
from netcdc.jobs.builtin.terasort import job

world = MPI.COMM_WORLD
rank = world.rank


def sleeping_barrier():
    """Open MPI spins while it waits, which takes the cores from the ranks still at work."""
    request = world.Ibarrier()
    while not request.Test():
        time.sleep(0.001)


def main(count, seed, scheme):
    plan = netcdc.build_plan(scheme=scheme)
    files = len(plan.files)
    setting = netcdc.Setting(files, len(plan.functions), {}, None, 256 << 20)
    source = sources.generated(job, count, seed)
    round = calls.Driver(job, source.sample(), setting).first()
    context = netcdc.Context(setting, round.shared)
    waves = max(1, source.size // files // (4 << 20))
    slices = {
        (file, wave): job.reads.parse(source.read(wave * files + file, waves * files))
        for file, holders in enumerate(plan.files)
        if rank in holders
        for wave in range(waves)
    }
    outgoing = [[] for _ in range(world.size)]
    # Each holder sends an equal part of an IV, so that the pairwise steps are of equal length.
    for function, reducers in enumerate(plan.functions):
        for file, holders in enumerate(plan.files):
            for receiver in set(reducers) - set(holders) if rank in holders else ():
                term = netcdc.Term(function, file, holders.index(rank), len(holders))
                outgoing[receiver] += [(term, wave) for wave in range(waves)]
    world.alltoall([None] * world.size)  # Opens the connections.
    sleeping_barrier()

    began = time.monotonic()
    mapped = {key: calls.call_map(round, slices.pop(key), context) for key in list(slices)}
    pieces = [
        [
            (term.function, _part(mapped[term.file, wave][term.function], term))
            for term, wave in each
        ]
        for each in outgoing
    ]
    sent = np.concatenate([piece for each in pieces for _, piece in each])
    sizes = [[(function, len(piece)) for function, piece in each] for each in pieces]
    sleeping_barrier()
    coming = world.alltoall(sizes)
    counts = [[sum(size for _, size in each) for each in side] for side in (sizes, coming)]
    received = np.empty(sum(counts[1]), np.uint8)
    world.Alltoallv([sent, counts[0]], [received, counts[1]])
    values = {
        function: [row[function] for row in mapped.values()]
        for function, reducers in enumerate(plan.functions)
        if rank in reducers
    }
    offset = 0
    for function, size in (entry for each in coming for entry in each):
        values[function].append(received[offset : offset + size])
        offset += size
    parts = {
        function: {
            "bytes": sum(map(len, runs)),
            "digest": f"{digest(calls.call_reduce(round, runs, context)):016x}",
        }
        for function, runs in values.items()
    }
    ended = time.monotonic()

    sleeping_barrier()
    if results := world.gather((began, ended, parts)):
        starts, ends, found = zip(*results, strict=True)
        merged = {function: part for each in found for function, part in each.items()}
        assert all(merged[function] == each[function] for each in found for function in each)
        ordered = [merged[function] for function in sorted(merged)]
        print(json.dumps({"seconds": max(ends) - min(starts), "parts": ordered}))


def _part(value, term):
    """The term's share of an IV, in whole records."""
    return np.array_split(value.reshape(-1, 100), term.parts)[term.part].reshape(-1)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
