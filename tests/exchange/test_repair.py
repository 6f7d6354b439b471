"""The plans that make up for lost workers."""

from collections import Counter
from itertools import combinations

import pytest

import netcdc
from netcdc.exchange.repair import Orphaned, patch, survivor_plan
from netcdc.plans.plan import Part, Term, Transmission


def test_a_patch_sends_each_part_once_to_all_that_need_it():
    needers = {Part(4, 1, 2, 3): [5, 6], Part(0, 0): [5]}
    assert patch(needers, lambda part: [part.file]) == (
        Transmission(0, (5,), (Term(0, 0),)),
        Transmission(1, (5, 6), (Term(4, 1, 2, 3),)),
    )


def test_holders_share_the_sending_of_a_patch():
    transmissions = patch({Part(q, 0): [9] for q in range(6)}, lambda _: [1, 2, 3])
    assert Counter(each.sender for each in transmissions) == {1: 2, 2: 2, 3: 2}


def test_a_part_without_holders_names_its_file():
    with pytest.raises(Orphaned, match="file 3"):
        patch({Part(0, 3): [1]}, lambda _: [])


@pytest.mark.parametrize("count", range(1, 7))
def test_survivors_keep_what_they_have_and_get_all_that_they_lack_once(count):
    plan = netcdc.build_plan(design="pg:2,2")
    for survivors in map(set, combinations(range(7), count)):
        new = survivor_plan(plan, sorted(survivors))
        for old, now in zip(plan.files + plan.functions, new.files + new.functions, strict=True):
            assert set(now) == survivors & set(old) or (len(now), survivors & set(old)) == (
                1,
                set(),
            )
            assert set() < set(now) <= survivors
        got = Counter()
        for sender, receivers, [term] in new.transmissions:
            assert sender in new.files[term.file]
            got.update((worker, term.function, term.file) for worker in receivers)
        assert got == Counter(
            (worker, function, file)
            for worker in survivors
            for function in new.functions_of(worker)
            for file in set(range(7)) - set(new.files_of(worker))
        )


def test_the_work_of_lost_workers_is_spread_over_the_survivors():
    plan = survivor_plan(netcdc.build_plan(scheme="classic", workers=6), [1, 4, 5])
    assert [len(plan.functions_of(worker)) for worker in (1, 4, 5)] == [2, 2, 2]
