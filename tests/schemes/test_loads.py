"""Each scheme's load, counted from the built plan, against its closed formula."""

from dataclasses import replace
from fractions import Fraction as F
from math import comb, gcd
from pathlib import Path

import pytest

from netcdc.plans import measures
from netcdc.plans.measures import load, lower_bound
from netcdc.plans.sizes import LARGEST
from netcdc.schemes import build_plan, swapped
from netcdc.schemes.offers import catalogued, constructed, searched
from netcdc.schemes.planner import budget, draft_all
from plans.brute import imbalance, undecodable

CONFIGS = Path(__file__).parents[2] / "configs"


def sums_from_one(plan):
    """(sender, the IVs of a sum), numbered as in the paper."""
    return sorted(
        (sent.sender + 1, sorted((t.function + 1, t.file + 1) for t in sent.terms))
        for sent in plan.transmissions
    )


def xors(table):
    pairs = [(k, *map(int, pair)) for k, row in enumerate(table, 1) for pair in row.split()]
    return [(sender, [(x, y), (y, x)]) for sender, x, y in pairs]


def test_example_3_sends_table_viii():
    plan = build_plan(design=CONFIGS / "example3.design.yaml")
    table = ["12 14 24", "23 25 35", "34 36 46", "45 47 57", "15 16 56", "26 27 67", "13 17 37"]
    assert sums_from_one(plan) == xors(table)
    assert plan.transmissions[0].receivers == (1, 4, 5, 6)
    assert load(plan) == F(3, 7)


def test_example_4_sends_table_ix_and_tight_meets_the_bound_with_xor():
    plan = build_plan(design=CONFIGS / "example4.design.yaml")
    halves = ["21 43 65", "21 34 56", "12 34 65", "12 43 56"]
    uncoded = [(k, [tuple(map(int, iv))]) for k, row in enumerate(halves, 1) for iv in row.split()]
    coded = xors(["13 15 35", "14 16 46", "24 25 45", "23 26 36"])
    assert sums_from_one(plan) == sorted(coded + uncoded)
    assert load(plan) == F(1, 2)
    tight = build_plan(design=CONFIGS / "example4.design.yaml", scheme="design-tight")
    assert (load(tight), lower_bound(tight), measures.field(tight)) == (F(4, 9), F(4, 9), "GF(2)")


@pytest.mark.parametrize(
    ("design", "n", "meetings"),
    [("pg:2,3", 13, 1), ("pg:2,8", 73, 1), ("ag:2,4", 16, 1), ("sts:15", 15, 1), ("pg:3,2", 15, 3)],
)
def test_theorem_1_and_its_baselines(design, n, meetings):
    plan = build_plan(design=design)
    r = measures.replicas(plan)
    assert load(plan) == F(n - 1, 2 * n)
    assert lower_bound(plan) == F(n - 1, n) * (r - meetings) / (2 * r - meetings - 1)
    assert {len(sent.receivers) for sent in plan.transmissions} == {2 * (r - meetings)}
    multicast = build_plan(design=design, scheme="uncoded-multicast")
    unicast = build_plan(design=design, scheme="uncoded-unicast")
    assert load(multicast) == measures.multicast_load(plan) == F(n - 1, n)
    assert load(unicast) == measures.unicast_load(plan) == r * (1 - r / plan.workers)


@pytest.mark.parametrize(("t", "m", "q"), [(2, 3, 3), (2, 4, 3), (2, 5, 4), (3, 4, 3), (2, 2, 5)])
def test_theorem_2_as_corrected_and_tight_saves_a_quarter_within_groups(t, m, q):
    design = f"td:{t},{m},{q}"
    assert load(build_plan(design=design)) == F(1, 2) + F(q - 2, 2 * m * q)
    across, within = F(m - 1, 2 * m), F(q - 1, m * q)
    assert load(build_plan(design=design, scheme="design-tight")) <= across + within * F(3, 4)


@pytest.mark.parametrize(
    ("design", "n", "t"), [("ag:3,2", 8, 3), ("inversive:3", 10, 3), ("witt:11", 11, 4)]
)
def test_theorem_3(design, n, t):
    plan = build_plan(design=design, scheme="subsets")
    assert (load(plan), len(plan.functions)) == (F(n - t + 1, n * t), comb(n, t - 1))


@pytest.mark.parametrize(
    ("scheme", "design", "expected"),
    [
        ("subsets", "td:3,4,2", F(32 + 48, 8 * 24)),
        ("subsets-swapped", "td:3,4,2", F(11, 12)),
        ("subsets-swapped", "ag:3,2", F(11, 12)),
        ("subsets-swapped", "td:3,4,3", F(53, 54)),
    ],
)
def test_remark_7(scheme, design, expected):
    assert load(build_plan(design=design, scheme=scheme, strength=3)) <= expected


@pytest.mark.parametrize(
    ("design", "n", "r", "meetings"),
    [("pg:2,3", 13, 4, 1), ("paley:19", 19, 9, 4), ("pg:3,2", 15, 7, 3), ("complete:6,5", 6, 5, 4)],
)
def test_symmetric_designs(design, n, r, meetings):
    assert load(build_plan(design=design, scheme="design-tight")) == F(n - meetings, 2 * n)
    assert load(build_plan(design=design, scheme="symmetric")) == F(r * (n - r), (r - 1) * n)


def test_li_meets_equation_5_and_its_bound_for_all_small_sizes():
    for k in range(1, 7):
        for r in range(1, k + 1):
            for s in range(1, k + 1):
                plan = build_plan(scheme="li", workers=k, replicas=r, reducers=s)
                assert load(plan) == lower_bound(plan) == measures.equation5(k, r, s)
    plan = build_plan(scheme="li", workers=7, replicas=3)
    assert (load(plan), len(plan.transmissions)) == (F(11, 25), 1617)


@pytest.mark.parametrize(("k", "r"), [(4, 2), (10, 2), (6, 3), (9, 3), (8, 4)])
def test_hypercube(k, r):
    plan = build_plan(scheme="hypercube", workers=k, replicas=r)
    assert load(plan) == F(1, 2) - F(r, k) ** r / 2 + (1 - F(r, k)) ** r / (4 * r - 2)
    assert len(plan.files) == (k // r) ** r


@pytest.mark.parametrize(("k", "r", "s"), [(4, 2, 1), (6, 3, 2), (9, 3, 2), (12, 4, 8), (8, 2, 3)])
def test_pda(k, r, s):
    plan = build_plan(scheme="pda", workers=k, replicas=r, reducers=s)
    assert load(plan) == s * (1 - F(r, k)) / (r - 1)
    assert (len(plan.files), len(plan.functions)) == ((k // r) ** (r - 1), k // gcd(k, s))


def test_cyclic_and_classic():
    assert load(build_plan(design="cyclic:10:0,1,3")) == F(2 * 9 - 6, 20)
    assert load(build_plan(scheme="classic", workers=10)) == F(9, 10)


@pytest.mark.parametrize(("k", "r", "s"), [(4, 2, 2), (6, 3, 3), (8, 2, 1), (9, 3, 3), (10, 4, 2)])
def test_every_offer_is_what_it_claims_and_decodes_by_brute_force(k, r, s):
    every = {*catalogued(k), *constructed(k, r, s), *searched(k, r, s)}
    for offer, draft in draft_all(every, budget(k)):
        plan = offer.draft(LARGEST).plan()
        assert (draft.load, draft.transmissions) == (load(plan), len(plan.transmissions))
        assert {*map(len, plan.files)} == {offer.replicas}
        assert {*map(len, plan.functions)} == {offer.reducers}
        assert imbalance(plan) <= F(1, 4)
        assert load(plan) >= lower_bound(plan)
        if len(plan.transmissions) < 300:
            assert not undecodable(plan), offer


def test_swapped_takes_the_tree_where_packing_would_be_too_large(monkeypatch):
    packed = build_plan(design="ag:3,2", scheme="subsets-swapped")
    monkeypatch.setattr(swapped, "LARGEST", replace(LARGEST, terms=10))
    tree = build_plan(design="ag:3,2", scheme="subsets-swapped")
    assert (measures.most_parts(packed), measures.most_parts(tree)) == (3, 1)
    assert not undecodable(tree)
