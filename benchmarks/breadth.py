"""Every job and every way in, at three sizes, each beside its limit.

python benchmarks/breadth.py [jobs] [interfaces]

A job's limit is the time of its own code in one process, times the replicas, over the cores. An
interface is held against the Python API on the same input. ssh needs root and sshd.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

import netcdc
from common import SEED, check_parts, heading, row
from harness import CONFIGS, cli, free_address, started
from launch.cluster import ssh_cluster
from netcdc.jobs import sources
from netcdc.jobs.catalog import find_job
from netcdc.jobs.reference import run_locally

REPLICAS, FILES = 3, 7
SCALES = (0.02, 1, 10)


def input_for(job, scale, folder):
    path, chance = folder / "input", np.random.default_rng(SEED)
    if job == "fft2":
        np.save(path := folder / "input.npy", chance.normal(size=(int(1003 * scale), 997)))
    elif job == "inverted_index.py":
        words = chance.zipf(1.3, (int(7_000 * scale), 8)) % 50_000
        lines = (f"d{n}\t{' '.join(f'word{w}' for w in each)}\n" for n, each in enumerate(words))
        path.write_text("".join(lines))
    else:
        count = int({"terasort": 700_000, "wordcount": 70_000, "pagerank": 90_000}[job] * scale)
        path.write_bytes(sources.generated(find_job(job), count, SEED).read(0, 1))
    return path


def jobs(folder):
    heading("Job time / limit", "Small", "Large", "Ten times that")
    for name in ("terasort", "wordcount", "pagerank", "fft2", "inverted_index.py"):
        job, cells = find_job(CONFIGS / name if "." in name else name), []
        for scale in SCALES:
            path = input_for(name, scale, folder)
            report = netcdc.run(job, input=path, design="pg:2,2", fetch=False).report
            source, count = sources.open_files(job.reads, [str(path)]), report["waves"] * FILES
            slices = [partial(np.asarray, source.read(index, count)) for index in range(count)]
            setting, sample = netcdc.Setting(FILES, FILES, {}, None, 256 << 20), source.sample()
            began = time.monotonic()
            run_locally(job, setting, slices, sample)
            limit = (time.monotonic() - began) * REPLICAS / min(FILES, os.cpu_count())
            seconds = report["seconds"]["job"]
            cells.append(f"{seconds / limit:.1f} ({source.size / 1e6:.1f} MB, {seconds:.2f} s)")
        row(f"`{name}`", *cells)


def interfaces(folder):
    from distributed import LocalCluster

    def by_listen(arguments):
        address = free_address()
        with started(*arguments, "--listen", address) as run:  # noqa: SIM117
            with started("worker", address, "--processes", FILES):
                return subprocess.CompletedProcess([], 0, run.communicate()[0])

    def by_config(arguments):
        text = f"job: terasort\ndesign: pg:2,2\nseed: {SEED}\nrecords: {arguments[3]}\n"
        (folder / "run.yaml").write_text(text)
        return cli("run", folder / "run.yaml", "--json")

    with ExitStack() as stack:
        cluster = stack.enter_context(ssh_cluster(folder))
        dask = stack.enter_context(LocalCluster(n_workers=2, dashboard_address=None))
        ways = {
            "Command line": lambda arguments: cli(*arguments),
            "Config": by_config,
            "`--listen`": by_listen,
            "`--hosts`": lambda arguments: cluster.run("a:3\nb:2\nc:2", *arguments),
            "`--dask`": lambda arguments: cli(*arguments, "--dask", dask.scheduler_address),
            "`--lab netns`": lambda arguments: cli(*arguments, "--lab", "netns"),
            "`--lab docker`": lambda arguments: cli(*arguments, "--lab", "docker"),
        }
        cli("run", "terasort", "--records", 1, "--lab", "docker")  # Builds the image.
        cells = {name: [] for name in ("Python API", *ways)}
        for count in (int(700_000 * scale) for scale in SCALES):
            options = {"records": count, "seed": SEED, "design": "pg:2,2"}
            reports = {"Python API": netcdc.run("terasort", fetch=False, **options).report}
            flags = [word for name, value in options.items() for word in (f"--{name}", value)]
            for name, way in ways.items():
                reports[name] = json.loads(way(["run", "terasort", *flags, "--json"]).stdout)
            for name, report in reports.items():
                check_parts(count, report["parts"])
                ratio = report["seconds"]["job"] / reports["Python API"]["seconds"]["job"]
                cells[name].append(f"{ratio:.1f} ({report['seconds']['total']:.1f} s in all)")
    heading("`terasort` job time / the API's", "1.4 MB", "70 MB", "700 MB")
    for name, each in cells.items():
        row(name, *each)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (jobs, interfaces)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
