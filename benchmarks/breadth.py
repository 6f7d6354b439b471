"""Every job, interface and command at three sizes, each beside its limit or its peer.

python benchmarks/breadth.py [--repeats 3] [jobs] [interfaces] [commands]

Local runs multicast on loopback, so run it in a network namespace. It needs root, Docker, and
Debian's openmpi-bin, openssh-server and dict-gcide.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

import netcdc
from common import heading, row
from harness import NETCDC, cli, free_address, read_output, started
from inputs import JOBS, SIZES, label, write_input
from launch.cluster import HOSTS, ssh_cluster
from netcdc.config import Config
from netcdc.jobs import sources
from netcdc.jobs.catalog import find_job
from netcdc.jobs.reference import run_locally
from netcdc.lab import Network, open_lab

REPLICAS, WORKERS = 3, 7
MPIRUN = (
    f"mpirun --allow-run-as-root --oversubscribe --bind-to none -n {WORKERS} --mca pml ob1"
    " --mca btl tcp,self --mca btl_tcp_if_include lo --mca mpi_yield_when_idle 1"
    " env OPENBLAS_NUM_THREADS=1 PYTHONHASHSEED=0"
).split()
MPI_JOB = [*MPIRUN, sys.executable, Path(__file__).parent / "peers/mpi_job.py"]
BARE = ["-c", "import numpy"]  # The least that any Python process of a run must do.


def timed(call, *arguments, **options):
    began = time.monotonic()
    result = call(*arguments, **options)
    return time.monotonic() - began, result


def output_of(*argv):
    return subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.PIPE).stdout


def medians(measure, repeats):
    """`measure` times several things in turn, so that a slow spell of the machine hits all."""
    rows = [measure() for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def take_output(folder):
    data = b"".join(part.read_bytes() for part in sorted(folder.glob("part-*")))
    shutil.rmtree(folder)
    return data


def own_code(name, path, waves):
    """The seconds of the job's code in one process, and its output."""
    job = find_job(name)
    source, count = sources.open_files(job.reads, [str(path)]), waves * WORKERS
    slices = [partial(np.asarray, source.read(index, count)) for index in range(count)]
    setting = netcdc.Setting(WORKERS, WORKERS, {}, None, 256 << 20)
    seconds, parts = timed(run_locally, job, setting, slices, source.sample())
    return seconds, b"".join(block.tobytes() for blocks in parts for block in blocks)


def measure_job(job, path, out):
    whole, printed = timed(
        output_of, *NETCDC, "run", job, "--input", path, "--output", out, "--json"
    )
    report, ours = json.loads(printed), take_output(out)
    mpi_whole, mpi_job = timed(output_of, *MPI_JOB, job, path, out, report["waves"])
    alone, expected = own_code(job, path, report["waves"])
    assert ours == take_output(out) == expected, "An output is wrong."
    limit = alone * REPLICAS / min(WORKERS, os.cpu_count())
    return whole, mpi_whole, report["seconds"]["job"], float(mpi_job), limit


def jobs(folder, repeats):
    heading("Job", "Input", "Command", "Over MPI's", "Job time", "Over MPI's", "Over its limit")
    for job in JOBS:
        for scale in SIZES.values():
            path = write_input(job, scale, folder)
            measure = partial(measure_job, job, path, folder / "out")
            whole, mpi_whole, seconds, mpi_seconds, limit = medians(measure, repeats)
            row(
                label(job), f"{path.stat().st_size / 1e6:.3g} MB", f"{whole:.2f} s",
                f"{whole / mpi_whole:.1f}", f"{seconds:.3f} s", f"{seconds / mpi_seconds:.1f}",
                f"{seconds / limit:.1f}",
            )  # fmt: skip


def ways_in(stack, folder):
    """By name, a call that runs a job, and one that only starts Python where it would."""
    from distributed import Client, LocalCluster

    cluster = stack.enter_context(ssh_cluster(folder))
    dask = stack.enter_context(LocalCluster(n_workers=2, dashboard_address=None))
    client = stack.enter_context(Client(dask))
    bare = partial(output_of, sys.executable, *BARE)

    def flags(job, path, out):
        return "run", job, "--input", path, "--output", out, "--design", "pg:2,2"

    def with_flags(*extra):
        return lambda *run: cli(*flags(*run), *extra)

    def by_config(job, path, out):
        (folder / "run.yaml").write_text(f"job: {job}\ninput: {path}\noutput: {out}\n")
        cli("run", folder / "run.yaml")

    def by_listen(*run):
        address = free_address()
        with started(*flags(*run), "--listen", address) as coordinator:  # noqa: SIM117
            with started("worker", address, "--processes", WORKERS):
                coordinator.communicate()

    def bare_ssh():
        one = f"{folder}/ssh $host \"{sys.executable} -c 'import numpy'\""
        cluster.lab.run(HOSTS, ["sh", "-c", f"for host in a b c; do {one} & done; wait"])

    def bare_dask():
        output_of(sys.executable, "-c", "import distributed")
        client.run(subprocess.run, [sys.executable, *BARE], check=True)

    def bare_lab(kind):
        with open_lab(kind, Network.from_config(Config.from_options({}), WORKERS)) as lab:
            hosts = range(WORKERS + 1 if kind == "docker" else 1)  # Namespaces can share one.
            for process in [lab.spawn(host, [*lab.python, *BARE]) for host in hosts]:
                process.wait()

    return {
        "Command line": (with_flags(), bare),
        "Config": (by_config, bare),
        "`--listen`": (by_listen, bare),
        "`--hosts`": (lambda *run: cluster.run("a:3\nb:2\nc:2", *flags(*run)), bare_ssh),
        "`--dask`": (with_flags("--dask", dask.scheduler_address), bare_dask),
        "`--lab netns`": (with_flags("--lab", "netns"), partial(bare_lab, "netns")),
        "`--lab docker`": (with_flags("--lab", "docker"), partial(bare_lab, "docker")),
    }


def interfaces(folder, repeats):
    """Each whole run, over the API's time for it plus the interface's bare start."""
    cli("run", "terasort", "--records", 1, "--lab", "docker", check=True)  # Builds the image.
    out, found = folder / "out", defaultdict(list)
    with ExitStack() as stack:
        ways = ways_in(stack, folder)
        starts = medians(lambda: [timed(bare)[0] for _, bare in ways.values()], repeats)
        for job in JOBS:
            for size, scale in SIZES.items():
                path = write_input(job, scale, folder)
                api, _ = timed(netcdc.run, job, input=path, output=out)
                expected = take_output(out)
                for (name, (run, _)), start in zip(ways.items(), starts, strict=True):
                    seconds, _ = timed(run, job, path, out)
                    assert read_output(out) == expected, "An output is wrong."
                    shutil.rmtree(out)
                    found[name, size].append(seconds / (api + start))
    heading("Over all five jobs", "Bare start", *SIZES)
    for name, start in zip(ways, starts, strict=True):
        spans = (f"{min(found[name, size]):.1f} to {max(found[name, size]):.1f}" for size in SIZES)
        row(name, f"{start:.2f} s", *spans)


def commands(folder, repeats):
    """Those that run no job. From the large to the largest, time may grow as the work does."""
    plan, report = folder / "plan.json", folder / "report.json"
    cli("run", "terasort", "--records", 1000, "--report", report, check=True)

    def reports(count):
        copies = (shutil.copy(report, folder / f"{number}.json") for number in range(count))
        return "report", *copies, "--out", folder / "report.html"

    def verify(order):
        cli("plan", "--design", f"pg:2,{order}", "--out", plan, check=True)
        return "verify", plan

    cases = {
        "`plan --out`, 7, 91 and 273 workers": (
            lambda order: ("plan", "--design", f"pg:2,{order}", "--out", plan), (2, 9, 16),
        ),
        "`verify`, the same plans": (verify, (2, 9, 16)),
        "`compare`, 7, 40 and 128 workers": (lambda k: ("compare", "--workers", k), (7, 40, 128)),
        "`designs`, the same": (lambda k: ("designs", "--workers", k), (7, 40, 128)),
        "`report`, 1, 100 and 1,000 runs": (reports, (1, 100, 1000)),
    }  # fmt: skip
    heading("Command", *SIZES)
    for name, (arguments, sizes) in cases.items():
        cells = []
        for size in sizes:
            run = partial(cli, *arguments(size), check=True)
            cells.append(statistics.median(timed(run)[0] for _ in range(repeats)))
        row(name, *(f"{seconds:.2f} s" for seconds in cells))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (jobs, interfaces, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("parts", nargs="*", default=list(parts))
    given = parser.parse_args()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch), given.repeats)
