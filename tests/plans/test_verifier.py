import random
import re
from dataclasses import replace

import numpy as np
import pytest

from netcdc.errors import CheckError, InputError
from netcdc.plans.files import read_plan, write_plan
from netcdc.plans.measures import lower_bound
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.plans.systems import MAX_UNKNOWNS, compile_systems
from netcdc.plans.verifier import verify
from netcdc.schemes import build_plan
from plans.brute import random_plan, undecodable


def blamed(plan):
    try:
        verify(plan)
    except CheckError as error:
        return tuple(
            map(int, re.search(r"worker (\d+) needs .*v\[(\d+),(\d+)", str(error)).groups())
        )
    return None


def test_verifier_agrees_with_brute_force_on_random_plans():
    rng, outcomes = random.Random(1), []
    for _ in range(600):
        plan = random_plan(rng)
        missing, culprit = undecodable(plan), blamed(plan)
        assert culprit in missing if missing else culprit is None
        outcomes.append(bool(missing))
    assert 100 < sum(outcomes) < 500


@pytest.mark.parametrize(
    "options",
    [
        {"design": "pg:2,2"},
        {"design": "td:2,3,3", "scheme": "design-tight"},
        {"scheme": "li", "workers": 6, "replicas": 3, "reducers": 2},
        {"scheme": "hypercube", "workers": 4, "replicas": 2},
    ],
)
def test_dropping_a_transmission_names_a_worker_that_really_lacks_an_iv(options):
    plan = build_plan(**options)
    for index in random.Random(2).sample(range(len(plan.transmissions)), 6):
        rest = plan.transmissions[:index] + plan.transmissions[index + 1 :]
        broken = replace(plan, transmissions=rest)
        assert blamed(broken) in undecodable(broken)


def test_sender_must_hold_its_terms():
    plan = Plan(3, ((0,),), ((1,),), (Transmission(2, (1,), (Term(0, 0),)),))
    with pytest.raises(CheckError, match=r"Transmission 0 .* worker 2, does not hold file 0"):
        verify(plan)


def test_unneeded_unknowns_are_eliminated_and_useless_sums_are_left_out():
    wanted, noise, other = Term(0, 0), Term(1, 0), Term(1, 1)
    sums = [(other,), (wanted, noise), (noise,), (wanted, noise)]
    [system] = compile_systems([Transmission(0, (1,), terms) for terms in sums], [], [0])
    assert system.inputs == (1, 2)
    assert system.outputs == (wanted.symbol,)


def test_a_system_past_the_limit_is_refused():
    parts = MAX_UNKNOWNS + 1
    terms = [Term(0, 0, part, parts) for part in range(parts)]
    chain = [Transmission(0, (1,), tuple(terms[at : at + 2])) for at in range(parts)]
    with pytest.raises(InputError, match="limit of 8,192 unknown"):
        verify(Plan(2, ((0,),), ((1,),), tuple(chain)))


def test_elimination_is_limited_over_all_workers_and_a_repeated_system_is_free(monkeypatch):
    def plan(coefficients):
        """Each worker but the first must solve one system of two sums."""
        sums = [
            Transmission(0, (q + 1,), (Term(q, 0, 0, 2), Term(q, 0, 1, 2, c)))
            for q, own in enumerate(coefficients)
            for c in (1, own)
        ]
        return Plan(51, ((0,),), tuple((q + 1,) for q in range(50)), tuple(sums))

    monkeypatch.setattr("netcdc.plans.systems.MAX_TOTAL_STEPS", 100)
    verify(plan([2] * 50))
    with pytest.raises(InputError, match="together pass the limit of 100 "):
        verify(plan(range(2, 52)))


def test_numpy_integers_mean_the_same_as_ints(tmp_path):
    holder, reducer = np.array([70, 71])
    plan = Plan(72, ((holder,),), ((reducer,),), ())
    assert blamed(plan) == (71, 0, 0)
    assert lower_bound(plan) == 1
    served = replace(plan, transmissions=(Transmission(holder, (reducer,), (Term(0, 0),)),))
    assert blamed(served) is None
    write_plan(served, tmp_path / "plan.json")
    assert read_plan(tmp_path / "plan.json") == served
