"""Workers that die, freeze or are cut off, in the namespace lab.

There is one real run for each mechanism. tests/exchange and tests/mapreduce try every moment.
"""

import random
import time
from contextlib import suppress

import numpy as np
import pytest

import netcdc
import references
from faults import run_with_fault, strike
from harness import filter_at, read_output, run_in_lab, set_sysctl, sorted_bytes, write_records

SLOW = {"rate": "100mbit", "waves": 8, "shared_fs": True, "lost_after": "2s"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "records"
    return path, sorted_bytes(write_records(path, 150_000))


@pytest.fixture
def sort(data, tmp_path):
    def run(**options):
        report = run_in_lab("terasort", input=data[0], output=tmp_path / "out", **SLOW | options)
        assert read_output(tmp_path / "out") == data[1]
        return report

    return run


def test_killed_in_mid_shuffle_costs_only_the_missing_bytes(sort):
    report = sort(fault=strike("kill", [0, 1]), done=2)
    assert (report["lost_workers"], report["restarted"]) == ([0, 1], False)
    assert report["bytes"]["shuffle"]["repair"] > 0
    assert report["load"]["wire"] < 1.35 * 1.06 * 3 / 7


@pytest.mark.parametrize("kind", ["stop", "partition"])
def test_a_silent_worker_is_given_up(sort, kind):
    report = sort(fault=strike(kind, [5]), done=1)
    assert (report["lost_workers"], report["restarted"]) == ([5], False)


@pytest.mark.parametrize("transport", ["multicast", "fanout"])
def test_a_partition_shorter_than_lost_after_costs_nobody(sort, transport):
    def shorten_the_kernels_own_limits(lab):  # From 15 s or more to about 2 s.
        for host in lab.network.hosts:
            for name in ("retries2", "syn_retries", "syn_linear_timeouts"):
                with suppress(netcdc.NetworkError):  # An older kernel lacks the last.
                    set_sysctl(lab, host, f"net.ipv4.tcp_{name}", 3 if name == "retries2" else 1)

    def interrupt(lab, workers):
        lab.partition([5])
        time.sleep(7)
        lab.heal()

    faults = {"before": shorten_the_kernels_own_limits, "fault": interrupt, "done": 1}
    report = sort(lost_after="300s", transport=transport, **faults)
    assert report["seconds"]["job"] > 7
    assert (report["lost_workers"], report["transport"]) == ([], transport)


@pytest.mark.parametrize("time", ["24h", "1e9h"])
def test_timeouts_of_any_length(time):
    options = {"lost_after": time, "join_timeout": time, "transport": "fanout", "verify": "full"}
    assert netcdc.run("terasort", records=100, workers=3, **options).report["lost_workers"] == []


def test_a_broken_link_between_two_workers_costs_one_of_them(sort):
    def cut(lab, workers):
        filter_at(lab, 1, f"ip saddr {lab.address(2)}")

    assert sort(fault=cut, done=1)["lost_workers"] in ([1], [2])


def test_the_keeper_of_a_part_dies_while_it_is_fetched(sort):
    report = sort(
        fault=strike("kill", [0, 1]), cue="writing output", shared_fs=False, rate="200mbit"
    )
    assert (report["lost_workers"], report["restarted"]) == ([0, 1], False)


def test_a_file_that_loses_all_its_holders_is_placed_again(sort):
    holders = sorted(netcdc.build_plan(design="pg:2,2").files[0])
    report = sort(fault=strike("kill", holders), done=1)
    assert (report["lost_workers"], report["restarted"]) == (holders, True)


def test_a_loss_can_be_fatal(sort, tmp_path):
    with pytest.raises(netcdc.WorkerLost, match=r"worker 2 .*--fail-on-loss"):
        sort(fault=strike("kill", [2]), fail_on_loss=True)
    assert not (tmp_path / "out").exists()


def test_local_input_that_is_lost_fails_and_is_named(data):
    with pytest.raises(netcdc.WorkerLost, match=r"(File|Function|file) \d.*cannot be placed again"):
        options = {"scheme": "classic", "rate": "50mbit", "waves": 8}
        run_in_lab("terasort", local_input=str(data[0]), fault=strike("kill", [1]), **options)


def test_a_worker_dies_in_a_later_round(tmp_path):
    chance = random.Random(0)
    edges = [(f"n{chance.randrange(3000)}", f"n{chance.randrange(3000)}") for _ in range(20_000)]
    graph, out = references.write_edges(tmp_path / "graph", edges), tmp_path / "out"
    scheme = {"scheme": "li", "workers": 5, "replicas": 3, "reducers": 2}  # Static data moves.
    fault = {"fault": strike("kill", [1]), "cue": "round 3"}
    report = run_in_lab(
        "pagerank", input=graph, output=out, rounds=12, rate="50mbit", **scheme, **fault
    )
    assert (report["lost_workers"], report["restarted"]) == ([1], False)
    ranks = references.read_table([read_output(out)], float)
    assert ranks == pytest.approx(references.pagerank(edges, 12), rel=1e-9)


def test_a_worker_that_holds_the_interpreter_lock_is_not_lost():
    def map(data, context):
        import ctypes

        ctypes.PyDLL(None).sleep(3 if len(data) else 0)
        return [data] * context.setting.functions

    def rounds(sample, setting):
        yield netcdc.Round(map, lambda pieces, context: pieces, last=True)

    job = netcdc.Job("slow", netcdc.Records(1), rounds, lambda a, b, seed: np.ones(b - a, np.uint8))
    report = netcdc.run(job, records=1, workers=3, replicas=2, lost_after="2s").report
    assert report["seconds"]["map"] > 2.9
    assert report["lost_workers"] == []


@pytest.mark.parametrize("seed", range(3))
def test_random_faults_never_give_a_wrong_answer(data, tmp_path, seed):
    story, _, output = run_with_fault(seed, "terasort", data[0], tmp_path / "out")
    assert output == data[1], story
