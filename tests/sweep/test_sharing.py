"""A sweep's runs share workers and input, and still report what runs on their own do."""

import json

import pytest

import netcdc
from harness import require_lab, write_records
from netcdc.report import wire_total
from netcdc.sweeps import sweep
from netcdc.views import html

SCHEMES = {"design": "pg:2,2", "grid": {"scheme": ["design", "uncoded-multicast"]}}
EXACT = (
    *("job", "scheme", "design", "scheme_reason", "transport", "transport_reason", "settings"),
    *("placement", "traffic", "parts", "waves", "rounds", "checks", "input_files", "dataset"),
)
# Each call of its generator and of its map leaves a line in a file.
JOB = """
import os, netcdc

def note(name):
    with open(f"{FOLDER}/{name}", "a") as file:
        print(os.getpid(), file=file)

def generate(start, stop, seed):
    note("generated")
    return bytes(100 * (stop - start))

def rounds(sample, setting):
    assert "fail" not in setting.params, "asked to fail"
    copies, dies = int(setting.params.get("copies", 1)), "die" in setting.params

    def split(data, context):
        return [data.tobytes() * copies] * setting.functions

    def reduce(pieces, context):
        if dies and not os.path.exists(f"{FOLDER}/died"):
            os.mkdir(f"{FOLDER}/died")
            os._exit(1)
        yield b"%d" % sum(map(len, pieces))

    yield netcdc.Round(split, reduce, last=True)

job = netcdc.Job("copy", netcdc.Records(100), rounds, generate)
"""


@pytest.fixture(autouse=True)
def no_matplotlib(monkeypatch):
    monkeypatch.setattr(html, "can_draw", lambda: False)


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.py").write_text(f"FOLDER = {str(tmp_path)!r}\n{JOB}")
    return {"job": tmp_path / "job.py", "records": 1000, "workers": 2, "scheme": "classic"}


def reports(config, folder, **options):
    rows = sweep(config, folder / "out", **options).having("done")
    return [json.loads((folder / "out" / row["report"]).read_text()) for row in rows]


def pids(report):
    return frozenset(row["pid"] for row in report["per_worker"])


def figures(report):
    counts = report["bytes"]
    return {
        **{name: report[name] for name in EXACT},
        **{name: counts[name] for name in ("input", "intermediate", "output")},
        **{name: counts["shuffle"][name] for name in ("payload", "padding", "copies")},
        "loads": {name: load for name, load in report["load"].items() if name != "wire"},
        "per_round": [(row["intermediate"], row["payload"]) for row in report["per_round"]],
        "spilled": [row["spilled"] for row in report["per_worker"]],
    }


def check_against_a_lone_run(report):
    lone = netcdc.run(fetch=False, **report["settings"]).report
    assert figures(report) == figures(lone)
    assert report["per_round"][0]["placement"] == pytest.approx(
        lone["per_round"][0]["placement"], rel=0.05
    )
    assert report["bytes"]["placement"] == pytest.approx(lone["bytes"]["placement"], rel=0.05)
    return lone


@pytest.mark.parametrize("where", [{}, {"timeout": "1h"}, {"lab": "netns"}], ids=str)
def test_runs_that_share_workers_and_input_report_what_lone_runs_do(tmp_path, where):
    if "lab" in where:
        require_lab()
    write_records(tmp_path / "in", 50_000)
    both = reports({"job": "terasort", "input": tmp_path / "in"} | SCHEMES | where, tmp_path)
    first, second = both
    assert pids(first) == pids(second)
    assert first["shared"] == second["shared"]
    start, placement = first["shared"]["workers"], first["shared"]["input"]
    assert placement["placement"] > 5_000_000
    for report in both:
        lone, counts, seconds = check_against_a_lone_run(report), report["bytes"], report["seconds"]
        assert counts["control"] > start["control"] + placement["control"]
        assert counts["control"] > 0.7 * lone["bytes"]["control"]  # Heartbeats go by the clock.
        assert seconds["start"] > start["seconds"] > 0 and seconds["placement"] > 0
        assert seconds["total"] > seconds["start"] + seconds["placement"] + seconds["job"]
        if "lab" in where:
            assert counts["kernel"] == pytest.approx(lone["bytes"]["kernel"], rel=0.05)
            assert counts["kernel"] == pytest.approx(wire_total(report), rel=0.02)
            assert report["lab"]["kernel_over_ledger"] == counts["kernel"] / wire_total(report)


def test_a_job_of_several_rounds_shares_its_input(tmp_path):
    (tmp_path / "in").write_text("".join(f"{n} {n * n % 9001}\n" for n in range(9001)))
    config = {"job": "pagerank", "input": tmp_path / "in", "workers": 3, "grid": {"rounds": [1, 2]}}
    _, second = reports(config, tmp_path)
    assert second["shared"]["input"]
    check_against_a_lone_run(second)


def test_equal_points_are_brought_together_and_repeats_share_nothing(tmp_path, job):
    grid = {"param": {"copies": [1, 2]}, "seed": [1, 2], "workers": [1, 2]}
    del job["workers"]
    made = reports(job | {"grid": grid, "repeats": 2}, tmp_path)
    clusters = set(map(pids, made))
    assert len(made) == 16 and len(clusters) == 4
    assert not set(map(pids, made[:8])) & set(map(pids, made[8:]))
    generated = list(map(int, (tmp_path / "generated").read_text().split()))
    # Each worker made its one slice once for each seed.
    assert {generated.count(pid) for cluster in clusters for pid in cluster} == {2}


def test_every_run_gets_a_new_mesh(tmp_path, job, monkeypatch):
    meshes, account = [], netcdc.mapreduce.operation.Operation._account

    async def noting(self, attempt):
        meshes.append(attempt.pool.mesh)
        await account(self, attempt)

    monkeypatch.setattr(netcdc.mapreduce.operation.Operation, "_account", noting)
    reports(job | {"grid": {"param": {"copies": [1, 2]}}}, tmp_path)
    assert len(meshes) == len(set(meshes)) == 3  # The placement, and two runs.


def test_a_failure_or_a_lost_worker_gives_the_next_run_new_workers(tmp_path, job):
    cases = [{"param": {name: 1}} for name in ("a", "fail", "b", "die", "c")]
    options = {"scheme": None, "workers": 3, "replicas": 2, "reducers": 2, "cases": cases}
    a, b, die, c = reports(job | options, tmp_path)
    assert die["lost_workers"] and not c["lost_workers"]
    assert pids(b) == pids(die) and len({pids(a), pids(b), pids(c)}) == 3
    assert "shared" not in c


def test_a_map_that_expands_keeps_the_waves_of_a_lone_run(tmp_path, job):
    config = job | {"memory": "16MiB", "records": 2000, "grid": {"param": {"copies": [1, 8]}}}
    plain, expanding = reports(config, tmp_path)
    assert expanding["waves"] > plain["waves"]
    assert plain["shared"]["input"] and not expanding["shared"]["input"]
    check_against_a_lone_run(expanding)


@pytest.mark.parametrize("option", [{"verify": "full"}, {"memory": "16MiB", "records": 30_000}])
def test_input_is_not_shared_where_that_would_show(tmp_path, job, option):
    first, second = reports(job | option | {"grid": {"param": {"name": ["a", "b"]}}}, tmp_path)
    assert pids(first) == pids(second)
    assert not (first["shared"]["input"] or second["shared"]["input"])
