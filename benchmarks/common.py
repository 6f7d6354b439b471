"""What the benchmarks share: records, checked runs, and tables."""

import functools
import statistics
import sys
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

import netcdc
from netcdc.buffers import as_bytes, digest
from netcdc.jobs.builtin.terasort import job as terasort

# The fault harness and the simulator live with the tests.
sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

SEED = 11
CONFIGS = Path(__file__).resolve().parent.parent / "configs"


@functools.lru_cache(maxsize=1)
def _sorted(count):
    records = as_bytes(terasort.generate(0, count, SEED)).reshape(-1, 100)
    return records[np.argsort(records[:, :10].copy().view("S10").ravel())].reshape(-1)


def check_parts(count, parts):
    """The parts' sizes and digests must be those of numpy's sort of the same records."""
    expected = _sorted(count)
    ends = [0, *accumulate(part["bytes"] for part in parts)]
    digests = [f"{digest([expected[start:end]]):016x}" for start, end in pairwise(ends)]
    if ends[-1] != len(expected) or digests != [part["digest"] for part in parts]:
        sys.exit("An output is wrong.")


def sort(count=1_000_000, **options):
    """The report of a checked terasort."""
    options = {"lab": "netns", "transport": "multicast"} | options
    report = netcdc.run("terasort", records=count, seed=SEED, fetch=False, **options).report
    check_parts(count, report["parts"])
    return report


def median_run(run, repeats, key):
    runs = [run() for _ in range(repeats)]
    middle = statistics.median_low(map(key, runs))
    return next(each for each in runs if key(each) == middle)


def coded_bytes(report):
    return report["bytes"]["shuffle"]["payload"] + report["bytes"]["shuffle"]["padding"]


def heading(*names):
    print("\n| " + " | ".join(names) + " |\n|" + "---|" * len(names), flush=True)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
