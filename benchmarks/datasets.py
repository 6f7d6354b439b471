"""What an open cluster and placed input save: bytes by the kernel's count, and a small job's time.

python benchmarks/datasets.py [sort] [kmeans] [small]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import netcdc
from common import CONFIGS, SEED, check_parts, heading, row, terasort

RECORDS = 1_000_000
JOBS = 500


def sort():
    heading("Sorting 100 MB from a file", "Kernel's bytes / input", "Seconds")

    def show(name, report):
        share = report["bytes"]["kernel"] / report["bytes"]["input"]
        row(name, f"{share:.3f}", f"{report['seconds']['total']:.2f}")
        if report["parts"]:
            check_parts(RECORDS, report["parts"])

    with tempfile.TemporaryDirectory() as folder:
        path, kept = Path(folder, "records"), Path(folder, "kept")
        terasort.generate(0, RECORDS, SEED).tofile(path)
        lone = {"lab": "netns", "fetch": False}
        show("A lone run", netcdc.run("terasort", input=path, **lone).report)
        with netcdc.Cluster(lab="netns", design="pg:2,2") as cluster:
            records = cluster.place(path, reads="terasort")
            show("`cluster.place`", records.report)
            for name in ("Its first run", "Its second run"):
                show(name, cluster.run("terasort", input=records, fetch=False).report)
        netcdc.run("terasort", input=path, dataset=kept, **lone)
        show(
            "A later command, with `--dataset`", netcdc.run("terasort", dataset=kept, **lone).report
        )


def kmeans():
    heading("Ten steps of k-means on 25 MB", "Kernel's bytes")
    points = np.random.default_rng(SEED).normal(size=(312_500, 10))
    with netcdc.Cluster(lab="netns", design="pg:2,2") as cluster:
        placed = cluster.place(points)
        result = cluster.run(CONFIGS / "kmeans.py", input=placed, rounds=10)
    for name, report in (("Placing the array", placed.report), ("The job", result.report)):
        row(name, f"{report['bytes']['kernel'] / 1e6:.2f} MB")


def small():
    heading("Small job", "Median", "Slowest 1%", "Memory", "Descriptors", "Groups")
    count = netcdc.keyvalue(
        lambda line: [(word, 1) for word in line.split()], lambda word, ones: [(word, sum(ones))]
    )
    with netcdc.Cluster(workers=7) as cluster:
        text = cluster.place(records=1000, reads="wordcount")
        jobs = {
            "`wordcount` of a dataset": lambda: cluster.run("wordcount", input=text),
            "A key/value count of it": lambda: cluster.run(count, input=text),
            "`terasort` of 1,000 records": lambda: cluster.run("terasort", records=1000),
        }
        for name, job in jobs.items():
            before = [usage(job()) for _ in range(20)][-1]
            times = [timed(job) for _ in range(JOBS)]
            grown = usage(job()) - before
            median, slowest = statistics.median(times), np.quantile(times, 0.99)
            changes = f"{grown[0] / 2**20:+.1f} MiB", f"{grown[1]:+}", f"{grown[2]:+}"
            row(name, f"{median * 1e3:.0f} ms", f"{slowest * 1e3:.0f} ms", *changes)


def timed(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def usage(result):
    """The resident memory, descriptors and groups of all processes together."""
    workers = result.report["per_worker"]
    processes = [psutil.Process(), *(psutil.Process(worker["pid"]) for worker in workers)]
    memory = sum(process.memory_info().rss for process in processes)
    descriptors = sum(process.num_fds() for process in processes)
    return np.array([memory, descriptors, sum(worker["groups"] for worker in workers)])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sort, kmeans, small)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()
