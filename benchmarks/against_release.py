"""This netcdc beside another one, such as the last release. Runs alternate; medians are shown.

python benchmarks/against_release.py OTHER/bin/netcdc [MEASURE ...] [--repeats 11]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import CONFIGS, coded_bytes, heading, row
from netcdc.jobs.catalog import find_job
from netcdc.jobs.sources import generated

WORD_COUNT = """
def mapper(line):
    for word in line.split():
        yield word, 1

def reducer(word, counts):
    yield word, sum(counts)
"""


def seconds(program, *arguments):
    began = time.perf_counter()
    subprocess.run([program, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def report(program, *arguments):
    return json.loads(subprocess.check_output([program, "run", *arguments, "--json"]))


def pagerank_round(program):
    rounds = report(program, "pagerank", "--records=100", "--rounds=100")
    return rounds["seconds"]["job"] / len(rounds["per_round"])


def sealed_gigabit(program):
    sort = report(program, "terasort", "--records=2e6", "--staged", "--lab=netns")
    return sort["seconds"]["shuffle"] / (8 * coded_bytes(sort) / 1e9)


def measures(folder):
    """Each gives the seconds that a program takes."""
    text, records = folder / "text", folder / "records"
    generated(find_job("wordcount"), 300_000, 0).read(0, 1).tofile(text)
    generated(find_job("terasort"), 1_000_000, 0).read(0, 1).tofile(records)
    (folder / "count.py").write_text(WORD_COUNT)
    (folder / "combine.py").write_text(WORD_COUNT + "combiner = reducer\n")

    def run(job, input):
        return lambda program: seconds(program, "run", job, "--input", input)

    return {
        "help": lambda program: seconds(program, "--help"),
        "quick start": lambda program: seconds(program, "run", CONFIGS / "quickstart.yaml"),
        "pagerank round": pagerank_round,
        "sealed gigabit": sealed_gigabit,
        "word count": run(folder / "count.py", text),
        "combined word count": run(folder / "combine.py", text),
        "sort of a file": run("terasort", records),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other")
    parser.add_argument("measures", nargs="*")
    parser.add_argument("--repeats", type=int, default=11)
    arguments = parser.parse_args()
    programs = [Path(sys.executable).with_name("netcdc"), arguments.other]
    with tempfile.TemporaryDirectory() as folder:
        known = measures(Path(folder))
        heading("Measure", "This", "Other", "This / other")
        for name in arguments.measures or known:
            runs = [list(map(known[name], programs)) for _ in range(arguments.repeats)]
            this, other = map(statistics.median, zip(*runs, strict=True))
            row(name, f"{this * 1e3:.1f} ms", f"{other * 1e3:.1f} ms", f"{this / other:.2f}")


if __name__ == "__main__":
    main()
