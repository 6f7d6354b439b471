"""Files that released versions wrote, a folder for each version. Never edit or remake them.

Only their paths and the names of the machine and its system were replaced.
"""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import netcdc
from harness import cli
from netcdc.sweeps.reading import gather
from netcdc.views import html

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/plan.json"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def table(folder):
    with (folder / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_plan_verifies(stored):
    done = cli("verify", stored / "plan.json", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["load"] == "1/3"


def test_the_config_runs_its_plan(stored):
    result = netcdc.run(stored / "run.yaml")
    counts = {word: int(count) for word, count in map(str.split, result.lines())}
    assert counts == Counter((stored / "words.txt").read_text().split())
    then = json.loads((stored / "local.json").read_text())
    assert result.report["placement"] == then["placement"]
    assert result.report["settings"].keys() == then["settings"].keys() - {"report"}


def test_the_reports_are_drawn(stored):
    paths = [stored / name for name in ("local.json", "lab.json", "results")]
    html.write_page(*gather(paths), stored / "page.html")
    page = (stored / "page.html").read_text()
    assert "4 runs of 4 configurations" in page
    lab, local = (json.loads((stored / name).read_text()) for name in ("lab.json", "local.json"))
    assert f">{lab['lab']['kernel_over_ledger']:.4f}<" in page
    assert f">{local['load']['wire']:.3f}<" in page


def test_the_sweep_keeps_its_finished_runs_and_adds_the_rest(stored, monkeypatch):
    monkeypatch.setattr(html, "can_draw", lambda: False)
    folder = stored / "results"
    rows = table(folder)
    reports = {path: path.read_bytes() for path in (folder / "runs").iterdir()}
    result = netcdc.sweep(stored / "sweep.yaml", folder, repeats=2)
    assert len(result.having("done")) == 4
    assert {path: path.read_bytes() for path in reports} == reports
    for then, now in zip(rows, table(folder), strict=False):
        kept = then.keys() - {"label", "input"}  # These hold paths, and the files have moved.
        assert {name: now[name] for name in kept} == {name: then[name] for name in kept}


def test_a_sweep_over_local_input_is_not_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "can_draw", lambda: False)
    stored = shutil.copytree(Path(__file__).parent / "0.2.0", tmp_path / "stored")
    [then] = table(stored / "brought")
    monkeypatch.chdir(stored)
    netcdc.sweep("brought.yaml", "brought")
    [now] = table(stored / "brought")
    assert (now["point"], now["date"]) == (then["point"], then["date"])
