import csv
import json
import os
import socket
import subprocess
import sys
import time

import pytest

from harness import marked, started, wait_for
from netcdc import InputError, NoSuchScheme, RunError
from netcdc.sweeps import batch, runner, sweep
from netcdc.sweeps.folder import claimed
from netcdc.sweeps.grid import read_grid
from netcdc.sweeps.points import check_points
from netcdc.views import html

NETCDC = [sys.executable, "-m", "netcdc"]
SMALL = {"job": "terasort", "records": 1000, "scheme": "classic"}
JOB = """
def mapper(line, fail: bool = False):
    assert not fail, "asked to fail"
    yield line, 1
def reducer(key, values):
    yield key, sum(values)
"""


@pytest.fixture(autouse=True)
def no_matplotlib(monkeypatch):
    monkeypatch.setattr(html, "can_draw", lambda: False)


def written(folder, text):
    (folder / "sweep.yaml").write_text(text)
    return folder / "sweep.yaml"


def keys(config):
    return [point.key for point in check_points(read_grid(config, {}).points, lambda _: None)]


def test_cases_cross_the_grid_and_flags_win(tmp_path):
    text = """
job: terasort
lab: netns
seed: 1
grid: {design: [pg:2,2, td:2,3,3]}
cases: [{}, {lab: ~, grid: {scheme: [classic]}}]
"""
    grid = read_grid(written(tmp_path, text), {"seed": 5, "repeats": "2"})
    assert grid.repeats == 2
    assert grid.points == [
        {"job": "terasort", "seed": 5, "design": design, **case}
        for case in ({"lab": "netns"}, {"scheme": "classic"})
        for design in ("pg:2,2", "td:2,3,3")
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("grids: {workers: [2]}", "Did you mean 'grid'"),
        ("workers: [2, 3]", "Move it under"),
        ("grid: {seed: [1,000, 2]}", "without commas"),
        ("grid: {seed: []}", "no values"),
        ("cases: [{design: pg:2,2}]", "quote"),
        ("repeats: 0", "at least 1"),
        ("timeout: 10", "needs a unit"),
        ("cases: [{timeout: 1h}]", "top level"),
        ("output: out", "Remove output"),
        ("dataset: kept", "Remove dataset"),
        (f"grid: {{seed: {list(range(50))}, waves: {list(range(1, 50))}}}", "limit"),
        ("grid: {scheme: [classic, desing]}", "scheme=desing.*'design'"),
        ("cases: [{}, {rounds: 2}]", "does not iterate"),
        ("cases: [{}, {input: nowhere}]", "No input file"),
        ("cases: [{}, {lab: netns, rate: 1kbit}]", "8kbit"),
    ],
)
def test_a_bad_config_is_refused_before_anything_runs(tmp_path, lines, message):
    config = written(tmp_path, f"job: terasort\nrecords: 10\n{lines}")
    with pytest.raises(InputError, match=message):
        sweep(config, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_key_follows_content_and_not_spelling(tmp_path):
    assert keys(SMALL) == keys(SMALL | {"records": "1e3", "seed": 0}) != keys(SMALL | {"seed": 1})
    job, text = tmp_path / "job.py", tmp_path / "in.txt"
    seen = set()
    for code, data in ((JOB, "a\n"), (JOB, "b\n"), (JOB + "LIMIT = 2", "b\n")):
        job.write_text(code)
        text.write_text(data)
        seen.update(keys({"job": job, "input": text}))
    assert len(seen) == 3


def test_an_interrupted_sweep_resumes_and_an_edit_loses_nothing(tmp_path, caplog):
    config = SMALL | {"grid": {"workers": [2, 3]}, "repeats": 2}

    def interrupt(step):
        if step.phase.startswith("[2/"):
            assert "matplotlib" in caplog.text
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(config, tmp_path, progress=interrupt)
    [first] = (tmp_path / "runs").iterdir()
    before = first.read_bytes()
    rows = sweep(config, tmp_path).having("done")
    assert [(row["workers"], row["repeat"]) for row in rows] == [(2, 1), (3, 1), (2, 2), (3, 2)]
    assert first.read_bytes() == before
    [row] = sweep(SMALL | {"workers": 2, "records": 2000}, tmp_path).rows
    assert row["bytes_input"] == 200_000
    assert len(list((tmp_path / "runs").iterdir())) == 5


def test_the_command_goes_past_failures_and_skips_and_draws_the_rest(tmp_path):
    (tmp_path / "=job.py").write_text(JOB)
    (tmp_path / "in.txt").write_text("a\nb\n")
    cases = "cases: [{param: {fail: true}}, {}, {replicas: 3}]"
    config = written(tmp_path, f"job: =job.py\ninput: in.txt\nworkers: 2\n{cases}")
    out = tmp_path / "out"
    assert subprocess.run([*NETCDC, "sweep", config, "--output", out]).returncode == 1
    with (out / "results.csv").open(newline="") as file:
        failed, done, skipped = csv.DictReader(file)
    assert [row["status"] for row in (failed, done, skipped)] == ["failed", "done", "skipped"]
    assert done["job"] == "'=job"
    report = json.loads((out / done["report"]).read_text())
    assert int(done["bytes_wire"]) == report["bytes"]["shuffle"]["wire"]
    assert "asked to fail" in failed["message"]
    assert "asked to fail" in (out / "report.html").read_text()


def test_workers_that_stay_serve_points_of_several_sizes(tmp_path, monkeypatch):
    monkeypatch.setenv("NETCDC_TOKEN", os.urandom(20).hex())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    workers = [subprocess.Popen([*NETCDC, "worker", address, "--stay"]) for _ in range(3)]
    try:
        result = sweep(SMALL | {"listen": address, "grid": {"workers": [2, 3]}}, tmp_path)
    finally:
        for worker in workers:
            worker.terminate()
            worker.wait()
    assert [row["workers"] for row in result.having("done")] == [2, 3]


def hanging(folder, hang):
    """A sweep whose first point hangs as its coordinator loads the job."""
    (folder / "job.py").write_text(f"""
import ctypes, pathlib, sys, time
if sys.argv[0].endswith("coordinator_main.py"):
    pathlib.Path(__file__).with_name("hangs").touch()
    {hang}
{JOB}""")
    (folder / "in.txt").write_text("a\n")
    return written(folder, "input: in.txt\nworkers: 2\ngrid: {job: [job.py, wordcount]}")


HANGS = {"asleep": "time.sleep(1000)", "with Python's lock": "ctypes.PyDLL(None).sleep(1000)"}


@pytest.mark.parametrize("how", HANGS)
def test_a_run_that_hangs_is_stopped_and_the_next_starts_afresh(tmp_path, monkeypatch, how):
    monkeypatch.setenv("MARK", str(tmp_path))
    stopped, done = sweep(hanging(tmp_path, HANGS[how]), tmp_path / "out", timeout="8s").rows
    assert (tmp_path / "hangs").exists()
    assert stopped["message"].startswith("Stopped after 8 s; its last step was")
    assert done["status"] == "done"
    wait_for(lambda: not marked(tmp_path))


def test_a_coordinator_that_hangs_ends_when_its_sweep_is_killed(tmp_path):
    config = hanging(tmp_path, HANGS["with Python's lock"])
    arguments = "sweep", config, "--output", tmp_path / "out", "--timeout", "1h"
    with started(*arguments, env=os.environ | {"MARK": str(tmp_path)}) as command:
        wait_for((tmp_path / "hangs").exists)
        command.kill()
    wait_for(lambda: not marked(tmp_path))


def test_an_image_is_built_before_the_time_limit_begins(tmp_path, monkeypatch):
    def build_slowly(image):
        time.sleep(1.1)
        return "built"

    def open_coordinator(config, *_, **__):
        raise RunError(f"Far enough, with {config.image}.")

    monkeypatch.setattr(batch, "prepare_image", build_slowly)
    monkeypatch.setattr(batch, "open_coordinator", open_coordinator)
    [row] = sweep(SMALL | {"lab": "docker"}, tmp_path, timeout="1s").rows
    assert row["message"] == "Far enough, with built."


def test_a_time_limit_or_an_upgrade_repeats_no_finished_run(tmp_path, monkeypatch, caplog):
    (tmp_path / "in.txt").write_text("a\n")
    config = {"job": "wordcount", "input": tmp_path / "in.txt", "workers": 2}
    [first] = sweep(config, tmp_path / "out", timeout="1h").having("done")
    monkeypatch.setattr(runner, "__version__", "99")
    assert sweep(config, tmp_path / "out").rows == [first]
    assert "Another version" in caplog.text


def test_other_files_and_other_sweeps_are_left_alone(tmp_path):
    with claimed(tmp_path), pytest.raises(InputError, match="Another sweep"):
        sweep(SMALL, tmp_path)
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="not from a sweep"):
        sweep(SMALL, tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_a_sweep_with_no_scheme_at_all_is_an_error(tmp_path):
    with pytest.raises(NoSuchScheme):
        sweep(SMALL | {"workers": 2, "replicas": 3}, tmp_path)


@pytest.mark.parametrize("option", ["input", "local_input"])
def test_a_sweep_never_reads_its_own_results(tmp_path, option):
    (tmp_path / "a.txt").write_text("word\n")
    config = {"job": "wordcount", "workers": 1, option: str(tmp_path)}
    with pytest.raises(InputError, match="includes the sweep's own results"):
        sweep(config, tmp_path / "results")
    assert not os.listdir(tmp_path / "results")
    assert sweep(config | {option: f"{tmp_path}/*.txt"}, tmp_path / "results").having("done")
