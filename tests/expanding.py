"""Jobs that make far more than they read, and the peak memory of a checked run of one."""

import json
import random
import re
import resource
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

import netcdc

WIDE = 500_000
WORDS = 80  # In a line of text, which then has 400 bytes.


def wide(line):
    yield line, line.ljust(WIDE, "x")


def lengths(key, values):
    yield key, sum(map(len, values))


def add(key, values):
    yield key, sum(values)


def word_pairs(line):
    for pair in combinations(line.split(), 2):
        yield pair, 1


def by_first_word(pair, counts):
    yield pair[0], sum(counts)


def one_line(line):
    """The sample is unlikely to have the line that says how many values to make."""
    if line.startswith("make"):
        for number in range(int(line.split()[1])):
            yield from wide(str(number))


def widen(key, values, context):
    context.static = "s" * (WIDE // 5)
    yield from wide(key)


def repeat_records(records, context):
    return np.array_split(records.repeat(100, axis=0), context.setting.functions)


def count_bytes(pieces, context):
    yield f"0\t{sum(np.count_nonzero(piece) for piece in pieces)}\n".encode()


def block_rounds(sample, setting):
    yield netcdc.Round(repeat_records, count_bytes, last=True)


def case(name, count):
    """The job, its input, and what the values of its output must add up to."""
    numbers = "".join(f"{n}\n" for n in range(count))
    if name == "word pairs":
        chance = random.Random(0)
        lines = (" ".join(f"{chance.randrange(9999)}" for _ in range(WORDS)) for _ in range(count))
        job = netcdc.keyvalue(word_pairs, by_first_word, add)
        return job, "".join(f"{line}\n" for line in lines), count * WORDS * (WORDS - 1) // 2
    if name == "block":
        job = netcdc.Job(name, netcdc.Records(100), block_rounds)
        return job, "x" * 100 * count, 100 * 100 * count
    if name == "one line":
        return netcdc.keyvalue(one_line, lengths), f"{numbers}make {count}\n", count * WIDE
    jobs = {
        "wide": netcdc.keyvalue(wide, lengths),
        "hot key": netcdc.keyvalue(lambda line: [(0, value) for _, value in wide(line)], lengths),
        "wide reducer": netcdc.chain(
            netcdc.Stage(lambda line: [(line, 0)], widen),
            netcdc.Stage(lambda key, value: [(key + "!", value)], lengths),
        ),
    }
    return jobs[name], numbers, count * WIDE


class Peaks(NamedTuple):
    worker: int
    coordinator: int  # Its trial's process included.
    seconds: float


def peaks(name, count, options):
    """Linux only."""
    with tempfile.TemporaryDirectory() as folder:
        _, text, expected = case(name, count)
        (path := Path(folder, "in")).write_text(text)
        command = [sys.executable, __file__, json.dumps([name, str(path), options])]
        *measured, total = json.loads(subprocess.check_output(command))
    assert total == expected
    return Peaks(*measured)


def _main(name, path, options):
    trial = []

    def progress(step):
        if "map and shuffle" in step.phase and not trial:  # No worker has ended yet.
            trial.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)

    result = netcdc.run(case(name, 0)[0], input=path, progress=progress, **options)
    # Not ru_maxrss, which begins at that of the process that started this one.
    own = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    worker = max(row["peak_resident"] for row in result.report["per_worker"])
    total = sum(value for _, value in result.pairs())
    print(json.dumps([worker, max(own, *trial) * 1024, result.report["seconds"]["total"], total]))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
