import pytest

from netcdc.plans.limits import link_limit, predict
from netcdc.schemes import build_plan

MEGABYTE_SECONDS = 8 * 1.044  # At 1 Mbit/s.


@pytest.mark.parametrize(
    ("scheme", "seconds"),
    [
        ("design", {"shared": 3.58, "uplink": 0.51, "switched": 2.05}),
        ("uncoded-unicast", {"shared": 14.32, "uplink": 2.05, "switched": 2.05}),
        ("classic", {"shared": 7.16, "uplink": 1.02, "switched": 1.02}),
    ],
)
def test_shuffle_of_100_mb_on_the_fano_plane_at_100_mbit(scheme, seconds):
    plan = build_plan(design="pg:2,2", scheme=scheme)
    assert {t: round(predict(plan, t, 1e8, 1e8).shuffle, 2) for t in seconds} == seconds


@pytest.mark.parametrize(("slow", "megabytes"), [(0, 1), (1, 2), (2, 3), (9, 0.003)])
def test_a_slow_host_limits_both_of_its_directions(slow, megabytes):
    messages = [(0, (1, 2), 1e6), (1, (2,), 2e6)]
    limit = link_limit(messages, "shared", 1e9, {slow: 1e6})
    assert limit == pytest.approx(megabytes * MEGABYTE_SECONDS)


def test_no_messages_take_no_time():
    assert link_limit([], "switched", 1e6) == 0


def test_placement_is_paid_once_and_only_a_scheme_that_does_not_cascade_hands_over():
    cascaded = predict(build_plan(design="pg:2,2"), "shared", 1e6, 7e6, rounds=10)
    assert cascaded.total == pytest.approx((7 + 10 * 3) * MEGABYTE_SECONDS)
    moved = predict(build_plan(workers=7, replicas=3, reducers=1), "shared", 1e6, 7e6, rounds=10)
    assert moved.total == pytest.approx((7 + 10 * 7 * 4 / 21 + 9 * 7) * MEGABYTE_SECONDS)
