"""Which workers are given up, for silence or for broken links."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netcdc.cluster.liveness import Silence, blame

COORDINATOR = 9


def test_a_worker_is_silent_once_nothing_has_come_for_the_limit():
    silence = Silence(limit=1, tick=0.25)
    verdicts = [silence.tick({"quiet": 3, "busy": count}) for count in range(5)]
    assert verdicts == [[], [], [], [], ["quiet"]]


def test_any_sign_of_life_starts_the_count_again():
    silence = Silence(limit=1, tick=0.25)
    assert not any(silence.tick({"slow": count // 4}) for count in range(20))


@pytest.mark.parametrize(
    ("broken", "lost", "blamed"),
    [
        ([(1, 2)], [], [2]),
        ([(1, 2), (3, 2), (2, 4)], [], [2]),
        ([(1, 2), (1, 3), (1, 4)], [], [1]),
        ([(1, 2), (3, 4)], [], [2, 4]),
        ([(1, 2), (3, 4)], [1], [4]),
        ([(1, COORDINATOR), (2, COORDINATOR)], [], [1, 2]),
    ],
    ids=["one link", "unreachable", "reaches none", "two links", "lost", "the coordinator"],
)
def test_blame(broken, lost, blamed):
    assert [worker for worker, _ in blame(broken, lost, COORDINATOR)] == blamed


@given(st.lists(st.permutations([0, 1, 2, 3, 4, COORDINATOR]).map(lambda p: tuple(p[:2]))))
def test_blame_leaves_no_broken_link_and_has_a_reason_for_each_worker(broken):
    reasons = dict(blame(broken, [], COORDINATOR))
    assert COORDINATOR not in reasons
    assert all(reasons.keys() & set(link) for link in broken)
    assert all(worker in link and link in broken for worker, link in reasons.items())
