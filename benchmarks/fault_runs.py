"""Seeded runs with a kill, a freeze, a pause, a partition or heavy loss at a random moment.

python benchmarks/fault_runs.py [--runs 200] [--at-once 4]

Every run must end within two minutes, with the right output or a clear error. The test suite runs
the first few seeds.
"""

import argparse
import logging
import shutil
import signal
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from common import heading, row
from faults import run_with_fault
from harness import sorted_bytes, write_records


def outcome(folder, seed):
    logging.disable()
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"Seed {seed} hangs."))
    signal.alarm(120)
    story, report, output = run_with_fault(seed, "terasort", folder / "in", folder / str(seed))
    signal.alarm(0)
    shutil.rmtree(folder / str(seed), ignore_errors=True)
    if report is None:
        print(story, file=sys.stderr)
        return "a clear error"
    if output != (folder / "expected").read_bytes():
        sys.exit(f"Wrong output: {story}")
    if report["restarted"]:
        return "right output, after placing the input again"
    return f"right output, {'workers' if report['lost_workers'] else 'no worker'} lost"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(arguments.at_once) as pool:
        folder = Path(name)
        (folder / "expected").write_bytes(sorted_bytes(write_records(folder / "in", 100_000)))
        outcomes = Counter(pool.map(partial(outcome, folder), range(arguments.runs)))
    heading("Outcome", "Runs")
    for each in outcomes.most_common():
        row(*each)
