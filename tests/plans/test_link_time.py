import pytest

from netcdc.config import Config
from netcdc.lab import Counts, Network
from netcdc.launch.lab.audit import add_kernel_counts
from netcdc.plans.link_time import link_limit, predict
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


def lab_limit(copies=(0, 0, 0), lost=(), **options):
    """Worker 0 sends 1 MB to workers 1 and 2, and worker 1 sends 2 MB to worker 2."""
    traffic = [
        {"sender": 0, "receivers": [1, 2], "bytes": 1e6},
        {"sender": 1, "receivers": [2], "bytes": 2e6},
    ]
    report = {
        "traffic": traffic,
        "transport": "mixed" if any(copies) else "multicast",
        "per_worker": [{"worker": w, "shuffle": {"copies": n}} for w, n in enumerate(copies)],
        "lost_workers": list(lost),
        "bytes": {"shuffle": {"wire": 1}, "placement": 0, "output": 0, "control": 0},
        "seconds": {"shuffle": 1.0},
        "checks": [],
    }
    config = Config.from_options({"lab": "netns", **options})
    add_kernel_counts(report, config, Network.from_config(config, 3), Counts(1, 1, 0, 0))
    return report["lab"]["link_limit"]


@pytest.mark.parametrize(
    ("topology", "rate", "host", "own", "megabytes"),
    [
        ("uplink", "1gbit", 0, "1mbit", 1),
        ("uplink", "1gbit", 2, "1mbit", 0.002),  # It only receives.
        ("uplink", "1mbit", 1, "1gbit", 1),
        ("uplink", None, 1, "1mbit", 2),
        ("switched", "1gbit", 1, "1mbit", 2),
        ("switched", "1gbit", 2, "1mbit", 3),
        ("switched", "1mbit", 2, "1gbit", 2),
        ("switched", "1mbit", "coordinator", "8kbit", 3),
        ("shared", "1gbit", 0, "1mbit", 1),
        ("shared", "1gbit", 2, "1mbit", 3),
        ("shared", "1mbit", 1, "1gbit", 3),
    ],
)
def test_the_limit_of_a_lab_with_one_host_at_its_own_rate(topology, rate, host, own, megabytes):
    limit = lab_limit(topology=topology, rate=rate, links={host: {"rate": own}})
    assert limit == pytest.approx(megabytes * MEGABYTE_SECONDS)


@pytest.mark.parametrize(("topology", "megabytes"), [("shared", 4), ("uplink", 2), ("switched", 3)])
def test_copies_over_tcp_count_on_the_mixed_transport(topology, megabytes):
    limit = lab_limit((1e6, 0, 0), topology=topology, rate="1mbit")
    assert limit == pytest.approx(megabytes * MEGABYTE_SECONDS)


def test_no_limit_is_given_where_none_is_known():
    assert lab_limit(topology="uplink", links={2: {"rate": "1mbit"}}) is None
    assert lab_limit(lost=[1], rate="1mbit") is None


def test_no_messages_take_no_time():
    assert link_limit([], "switched", 1e6) == 0


def test_placement_is_paid_once_and_only_a_scheme_that_does_not_cascade_hands_over():
    cascaded = predict(build_plan(design="pg:2,2"), "shared", 1e6, 7e6, rounds=10)
    assert cascaded.total == pytest.approx((7 + 10 * 3) * MEGABYTE_SECONDS)
    moved = predict(build_plan(workers=7, replicas=3, reducers=1), "shared", 1e6, 7e6, rounds=10)
    assert moved.total == pytest.approx((7 + 10 * 7 * 4 / 21 + 9 * 7) * MEGABYTE_SECONDS)
