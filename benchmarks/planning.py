"""How long plans take to build, and whether the planner keeps its promises on a whole grid.

python benchmarks/planning.py            # all three parts
python benchmarks/planning.py designs    # or: planner, grid
"""

import sys
import time
from fractions import Fraction
from itertools import combinations

import numpy as np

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
    return True


def planner():
    print("Plan and verify for every K up to 128, with r left to the planner")
    runs = [(*timed(workers=workers), workers) for workers in range(1, 129)]
    for choice, seconds, workers in sorted(runs, key=lambda run: -run[1])[:3]:
        print(f"  K = {workers}: {seconds:.2f} CPU s, {choice.scheme} on {choice.design}")
    return all(measures.load(choice.plan) <= Fraction(1, 2) for choice, _, _ in runs)


def best_cyclic_load(workers, r):
    """By trying every base block."""
    blocks = np.array([(0, *rest) for rest in combinations(range(1, workers), r - 1)])
    seen = np.zeros(len(blocks), np.int64)
    for a, b in combinations(blocks.T, 2):
        seen |= 1 << (a - b) % workers | 1 << (b - a) % workers
    return Fraction(2 * (workers - 1) - int(np.bitwise_count(seen).max()), 2 * workers)


def grid():
    print("K from 3 to 40 and r from 2 to 6, against every cyclic base block and equation (5)")
    cases = [(k, r, r) for k in range(3, 41) for r in range(2, min(7, k))]
    cases += [(k, r, 1) for k in range(3, 13) for r in range(2, min(7, k))]
    failures = better = 0
    for workers, r, s in cases:
        plan = timed(workers=workers, replicas=r, reducers=s)[0].plan
        bars = [best_cyclic_load(workers, r)] if s == r else []
        if workers <= 7 or s == 1:
            bars.append(measures.equation5(workers, r, s))
        exact = {*map(len, plan.files)} == {r} and {*map(len, plan.functions)} == {s}
        better += measures.load(plan) < min(bars)
        if not exact or measures.imbalance(plan) > 0.25 or measures.load(plan) > min(bars):
            failures += 1
            print(f"  K = {workers}, r = {r}, s = {s}: {measures.load(plan)} against {min(bars)}")
    print(f"  {len(cases)} cases: {failures} fail, {better} are strictly better")
    return not failures


if __name__ == "__main__":
    parts = {"designs": designs, "planner": planner, "grid": grid}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(results))
