"""How long plans take to build and verify, and the planner's slowest cases.

python benchmarks/planning.py            # all three parts
python benchmarks/planning.py designs    # or: planner, sizes
"""

import sys
import time

from netcdc.config import Config
from netcdc.plans import measures
from netcdc.schemes import choose


def timed(**options):
    start = time.process_time()
    choice = choose(Config.from_options(options))
    return choice, time.process_time() - start


def designs():
    print("Build and verify, in CPU seconds")
    for design in ("pg:2,2", "pg:2,5", "pg:2,8", "pg:2,11", "pg:2,16"):
        choice, seconds = timed(design=design)
        count = len(choice.plan.transmissions)
        micros = seconds / count * 1e6
        print(f"  {design:8} {count:6} transmissions {seconds:6.3f} s {micros:5.0f} µs each")


def planner():
    print("Plan and verify for every K up to 128, with r left to the planner")
    runs = [(*timed(workers=workers), workers) for workers in range(1, 129)]
    for choice, seconds, workers in sorted(runs, key=lambda run: -run[1])[:3]:
        print(f"  K = {workers}: {seconds:.2f} CPU s, {choice.scheme} on {choice.design}")
    print(f"  The highest load is {max(measures.load(choice.plan) for choice, _, _ in runs)}")


def sizes():
    print("Plan and verify for 127 and 128 workers, with r and s given")
    cases = [(k, r, s) for k in (127, 128) for r in (2, 4, 8, 11, 13, 16, 32, 64) for s in (1, r)]
    runs = [(timed(workers=k, replicas=r, reducers=s)[1], k, r, s) for k, r, s in cases]
    for seconds, workers, r, s in sorted(runs, reverse=True)[:3]:
        print(f"  K = {workers}, r = {r}, s = {s}: {seconds:.2f} CPU s")


if __name__ == "__main__":
    parts = {"designs": designs, "planner": planner, "sizes": sizes}
    for name in sys.argv[1:] or parts:
        parts[name]()
