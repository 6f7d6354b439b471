"""Real runs on this machine: the output against an independent sort, the bytes against the plan."""

import functools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import xxhash

import netcdc
from harness import (
    CONFIGS,
    cli,
    free_address,
    read_output,
    sorted_bytes,
    started,
    write_records,
)
from netcdc.buffers import as_bytes
from netcdc.jobs.builtin.terasort import job as terasort


def payload_over_plan(report):
    planned = Fraction(report["load"]["planned"]) * report["bytes"]["intermediate"]
    return report["bytes"]["shuffle"]["payload"] / float(planned)


def test_a_million_records_on_the_fano_plane(tmp_path):
    records = write_records(tmp_path / "in", 1_000_000)
    done = cli(
        *("run", "terasort", "--input", "in", "--output", "out", "--report", "report.json"),
        *("--design", "pg:2,2", "--transport", "multicast"),
        cwd=tmp_path,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "3/7" in done.stdout
    assert read_output(tmp_path / "out") == sorted_bytes(records)
    report = json.loads((tmp_path / "report.json").read_text())
    counts = report["bytes"]
    assert (report["transport"], report["verified"]) == ("multicast", True)
    assert counts["input"] == counts["intermediate"] == 100_000_000
    assert report["load"]["coded"] == pytest.approx(3 / 7, rel=0.015)
    assert report["load"]["coded"] < report["load"]["wire"] <= 1.08 * 3 / 7
    assert 2 * counts["shuffle"]["wire"] == sum(counts["shuffle"].values())
    assert 1.0 < counts["placement"] / counts["input"] < 1.1  # Once, and not three times.
    assert 1.0 < counts["output"] / counts["input"] < 1.1


@functools.cache
def sorted_sample(count):
    return memoryview(sorted_bytes(as_bytes(terasort.generate(0, count, 0))))


@pytest.mark.parametrize(("transport", "count"), [("multicast", 250_000), ("fanout", 20_001)])
@pytest.mark.parametrize(
    "scheme",
    [
        {"design": "td:3,4,2", "scheme": "subsets-swapped", "strength": 3},
        {"workers": 7, "scheme": "classic"},
        {"workers": 5, "replicas": 2, "scheme": f"{CONFIGS}/my_scheme.py:build"},
    ],
    ids=["sums of parts", "only unicast", "a user's scheme"],
)
def test_real_sockets_send_what_the_plan_says(scheme, transport, count):
    """tests/exchange and tests/mapreduce run every scheme, in memory."""
    report = netcdc.run(
        "terasort", records=count, transport=transport, fetch=False, **scheme
    ).report
    assert report["transport"] == transport
    assert payload_over_plan(report) == pytest.approx(1, abs=0.01 if count > 1e5 else 0.03)
    rest = sorted_sample(count)
    for part in report["parts"]:
        assert xxhash.xxh3_64_hexdigest(rest[: part["bytes"]]) == part["digest"]
        rest = rest[part["bytes"] :]
    assert not rest


def test_thirty_one_workers_with_150_groups_each():
    report = netcdc.run("terasort", records=2e5, design="pg:2,5", verify="full", fetch=False).report
    assert report["transport"] == "multicast"
    assert {row["groups"] for row in report["per_worker"]} == {150}
    assert payload_over_plan(report) == pytest.approx(1, abs=0.01)


def test_fan_out_saves_no_wire_bytes_and_says_so():
    report = netcdc.run("terasort", records=1e4, transport="fanout", fetch=False).report
    counts = report["bytes"]["shuffle"]
    assert counts["copies"] == 3 * (counts["payload"] + counts["padding"])
    assert "saves no wire bytes" in report["transport_reason"]


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (0, {}),
        (3, {}),
        (3, {"scheme": "li", "workers": 4, "replicas": 2, "transport": "fanout"}),
        (5_000, {"workers": 1}),
        (5_000, {"shared_fs": True, "verify": "full"}),
        (20_000, {"staged": True, "waves": 3}),
        (20_000, {"groups": 2}),
        (20_000, {"mtu": 576, "socket_buffer": "32KiB"}),
        (20_000, {"mtu": 9000, "ports": "21000-21020"}),
    ],
    ids=str,
)
def test_sizes_and_settings_do_not_change_the_output(tmp_path, count, options):
    records = write_records(tmp_path / "in", count)
    netcdc.run("terasort", input=tmp_path / "in", output=tmp_path / "out", **options)
    assert read_output(tmp_path / "out") == sorted_bytes(records)


@pytest.mark.parametrize("order", ["sorted", "reversed", "rotated", "one key"])
def test_ordered_and_skewed_input_keeps_the_gain(tmp_path, order):
    records = write_records(tmp_path / "in", 200_000)
    if order == "one key":
        records[np.arange(len(records)) % 10 > 0, :10] = 128
    else:
        records = records[np.argsort(records[:, :10].copy().view("S10").ravel())]
        records = {"reversed": records[::-1], "rotated": np.roll(records, 77_777, 0)}.get(
            order, records
        )
    np.ascontiguousarray(records).tofile(tmp_path / "in")
    result = netcdc.run("terasort", input=tmp_path / "in", waves=2)
    assert result.report["load"]["coded"] < 1.03 * 3 / 7
    output = np.frombuffer(b"".join(result.outputs), np.uint8).reshape(-1, 100)
    keys = output[:, :10].copy().view("S10").ravel()
    assert (keys[:-1] <= keys[1:]).all()
    assert sorted_bytes(output) == sorted_bytes(records)


def test_data_beyond_the_memory_spills_and_leaves_no_file(tmp_path):
    records, spill = write_records(tmp_path / "in", 400_000), tmp_path / "spill"
    spill.mkdir()
    report = netcdc.run(
        "terasort", input=tmp_path / "in", output=tmp_path / "out", memory="16MiB", spill=spill
    ).report
    assert all(row["spilled"] > 8e6 for row in report["per_worker"])
    assert read_output(tmp_path / "out") == sorted_bytes(records)
    assert not list(spill.iterdir())


def test_workers_bring_their_own_input_and_keep_their_output(tmp_path):
    brought = [write_records(tmp_path / f"in{w}", 1000 * w, seed=w) for w in range(7)]
    result = netcdc.run(
        "terasort",
        local_input=f"{tmp_path}/in{{worker}}",
        local_output=tmp_path / "kept",
        output=tmp_path / "out",
    )
    assert read_output(tmp_path / "out") == sorted_bytes(np.concatenate(brought))
    assert 1.0 < result.report["bytes"]["placement"] / 2_100_000 < 1.15
    for function, reducers in enumerate(result.report["placement"]["functions"]):
        for worker in reducers:
            kept = tmp_path / f"kept/worker-{worker:03d}/part-{function:05d}"
            assert kept.read_bytes() == result.outputs[function]


def test_workers_that_see_the_same_local_files_read_them_once(tmp_path):
    records = write_records(tmp_path / "in", 10_000)
    result = netcdc.run("terasort", local_input=str(tmp_path / "i*"), workers=5)
    assert b"".join(result.outputs) == sorted_bytes(records)


def test_two_runs_at_once_do_not_disturb_each_other():
    def sort(seed):
        return netcdc.run("terasort", records=3e5, seed=seed, verify="full", fetch=False).report

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(sort, (1, 2))
    assert first["parts"] != second["parts"]
    for report in (first, second):
        assert (report["transport"], report["network"]["rejected_datagrams"]) == ("multicast", 0)


def test_workers_that_stay_serve_one_run_after_another():
    address = free_address()
    with started("worker", address, "--stay", "--processes", 2) as workers:
        for size in (2, 1):
            arguments = ("terasort", "--records", 1000, "--workers", size, "--listen", address)
            with started("run", *arguments, "--json") as run:
                assert json.loads(run.communicate()[0])["workers"] == size
        assert workers.poll() is None


@pytest.mark.parametrize(
    "change",
    [
        "sys.modules['uvloop'] = None",
        "import netcdc.transport.sockets as s; s.LINUX = False",
    ],
    ids=["plain asyncio", "no Linux socket options"],
)
@pytest.mark.parametrize("transport", ["multicast", "fanout"])
def test_a_local_run_on_a_plainer_system(tmp_path, change, transport):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; {change}\n")
    script = f"""
import json, netcdc
options = dict(records=1e4, verify="full", transport="{transport}")
print(json.dumps(netcdc.run("terasort", **options).report))"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    report = json.loads(done.stdout)
    assert report["transport"] == transport
    assert report["per_worker"][0]["gso"] == ("LINUX" not in change)
