"""How runs grow with the number of workers and with the data.

python benchmarks/scale.py [workers] [simulated] [memory] [rounds]

`memory` writes 4 GB of input to the temporary folder, and needs about 25 GB there in all.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import netcdc
from common import SEED, heading, row, sort, terasort
from harness import marked
from simulator import Network, Simulation, shuffle_of


def workers():
    heading("Workers", "Start", "Job", "Total", "Control / shuffle", "Groups", "Sockets", "Memory")
    for order in (2, 3, 5, 7, 8):
        report = sort(design=f"pg:2,{order}", lab=None)
        seconds, counts, first = report["seconds"], report["bytes"], report["per_worker"][0]
        row(
            report["workers"], *(f"{seconds[name]:.1f} s" for name in ("start", "job", "total")),
            f"{counts['control'] / counts['shuffle']['wire']:.1%}", report["network"]["groups"],
            first["groups"] + 4, f"{first['peak_resident'] >> 20} MiB",
        )  # fmt: skip


def simulated():
    heading("Workers", "Topology", "Delay", "Time / limit", "Repair", "Feedback")
    cases = (("shared", 0.001), ("shared", 0.05), ("switched", 0.05))
    for order, size, tried in ((11, 200e6, cases), (16, 400e6, cases[1:2])):
        plan = netcdc.build_plan(design=f"pg:2,{order}")
        for topology, delay in tried:
            network = Network(topology, 1e8, queue=2_000_000, delay=delay)
            run = Simulation(shuffle_of(plan, size), network).run(keep=False)
            assert len(run.finished_at) == sum(len(to) for _, to, _ in run.messages)
            shares = (f"{run.share(kind):.1%}" for kind in ("repair", "report"))
            row(
                plan.workers,
                f"`{topology}`",
                f"{delay * 1e3:.0f} ms",
                f"{run.over_limit:.2f}",
                *shares,
            )


def peak_anonymous(mark, done):
    peak = 0
    while not done.wait(0.1):
        for pid in marked(mark):
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{pid}/status").read_text()
                peak = max(peak, int(status.partition("RssAnon:")[2].split()[0]))
    done.peak = peak >> 10


def memory():
    heading("From a file, `--memory 256MiB`", "Total", "Seconds a GB", "Most anonymous memory")
    for count in (4_000_000, 40_000_000):
        with tempfile.TemporaryDirectory() as folder:
            with open(f"{folder}/in", "wb") as file:
                for start in range(0, count, 10**6):
                    file.write(terasort.generate(start, start + 10**6, SEED))
            watcher = threading.Thread(
                target=peak_anonymous, args=(folder, done := threading.Event())
            )
            watcher.start()
            command = "run terasort --input in --output out --memory 256MiB"
            began = time.monotonic()
            subprocess.run(
                ["env", f"MARK={folder}", sys.executable, "-m", "netcdc", *command.split()],
                cwd=folder, check=True, stdout=sys.stderr,
            )  # fmt: skip
            seconds = time.monotonic() - began
            done.set()
            watcher.join()
            assert sum(part.stat().st_size for part in Path(folder, "out").iterdir()) == count * 100
        row(
            f"{count / 1e7:g} GB",
            f"{seconds:.1f} s",
            f"{seconds * 1e7 / count:.1f}",
            f"{done.peak} MiB",
        )


def rounds():
    heading("`pagerank` on 100 edges", "Median round")
    for transport in ("multicast", "fanout"):
        report = netcdc.run("pagerank", records=100, rounds=100, transport=transport).report
        row(
            transport,
            f"{statistics.median(r['seconds'] for r in report['per_round']) * 1e3:.1f} ms",
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, simulated, memory, rounds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()
