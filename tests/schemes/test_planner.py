import random
from fractions import Fraction as F
from itertools import combinations

import numpy as np
import pytest

from netcdc.config import Config
from netcdc.plans.measures import equation5, load, replicas
from netcdc.schemes import build_plan, choose
from plans.brute import imbalance

GRID = [(k, r) for k in range(3, 41) for r in range(2, min(7, k))]


def even_plan(k, r, s):
    plan = build_plan(workers=k, replicas=r, reducers=s)
    assert (plan.workers, {*map(len, plan.files)}, {*map(len, plan.functions)}) == (k, {r}, {s})
    assert imbalance(plan) <= F(1, 4)
    return plan


def best_cyclic_load(workers, r):
    """By trying every base block."""
    blocks = np.array([(0, *rest) for rest in combinations(range(1, workers), r - 1)])
    seen = np.zeros(len(blocks), np.int64)
    for a, b in combinations(blocks.T, 2):
        seen |= 1 << (a - b) % workers | 1 << (b - a) % workers
    return F(2 * (workers - 1) - int(np.bitwise_count(seen).max()), 2 * workers)


@pytest.mark.parametrize("r", range(2, 7))
def test_no_worse_than_the_best_cyclic_block_up_to_40_workers(r):
    for k in range(r + 1, 41):
        assert load(even_plan(k, r, r)) <= best_cyclic_load(k, r), k


def test_no_worse_than_equation_5_where_li_is_small():
    cases = [(k, r, r) for k, r in GRID if k <= 7] + [(k, r, 1) for k, r in GRID if k <= 12]
    for k, r, s in cases:
        assert load(even_plan(k, r, s)) <= equation5(k, r, s), (k, r, s)
    assert load(even_plan(7, 3, 1)) == F(4, 21)


def test_any_sizes_get_an_even_plan():
    rng = random.Random(8)
    for k in [1, 2, 127, 128, *rng.sample(range(3, 127), 16)]:
        even_plan(k, rng.randint(1, k), rng.randint(1, k))


@pytest.mark.parametrize("k", [1, 2, 3, 5, 8, 10, 16, 23, 31, 57])
def test_default_replicas_is_the_smallest_with_a_load_of_a_half(k):
    plan = build_plan(workers=k)
    assert load(plan) <= F(1, 2)
    for r in range(1, int(replicas(plan))):
        assert load(build_plan(workers=k, replicas=r)) > F(1, 2)


def test_seven_workers_get_the_fano_plane_and_a_reason():
    choice = choose(Config(workers=7))
    assert (choice.scheme, choice.design) == ("design", "pg:2,2")
    assert "load 3/7" in choice.reason


def test_a_combiner_trades_load_for_fewer_files():
    config = Config(workers=12, replicas=4, reducers=1)
    plain, combined = choose(config).plan, choose(config, combines=True).plan
    assert len(combined.files) < len(plain.files)
    assert load(combined) > load(plain)


@pytest.mark.parametrize(("k", "r"), [(6, 3), (10, 2), (12, 6), (20, 17)])
def test_a_cascade_keeps_outputs_on_their_next_holders(k, r):
    plan = choose(Config(workers=k, replicas=r), cascades=True).plan
    assert plan.files == plan.functions
