"""The report's schema, against a new report and against stored ones."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import netcdc
from netcdc.report import Report
from netcdc.sweeps.reading import gather, read_index, read_report
from netcdc.views.summary import summarise_run

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def report():
    return json.loads((STORED / "0.2.0/lab.json").read_text())


def saved(document, folder):
    path = folder / "saved.json"
    path.write_text(json.dumps(document))
    return path


def test_the_schema_has_every_key_of_a_new_report():
    words = STORED / "0.2.0/words.txt"
    report = netcdc.run("wordcount", fetch=False, input=words, workers=3, staged=True).report
    assert type(report) is dict
    assert msgspec.convert(report, Report) == report
    shuffle = dict(report["bytes"]["shuffle"])
    assert shuffle.pop("wire") == sum(shuffle.values())


@pytest.mark.parametrize("name", ["local.json", "lab.json"])
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_stored_report_opens_whole(version, name):
    path = STORED / version / name
    assert read_report(path) == json.loads(path.read_text())


def test_unknown_keys_and_names_that_are_not_utf8_are_kept(report, tmp_path):
    report["note"] = "mine"
    report["per_worker"][0]["rack"] = 3
    report["job"] = "caf\udce9"
    assert read_report(saved(report, tmp_path)) == report


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["format"], "netcdc-plan/1", "expects netcdc-report/1"),
        (["load"], {}, r"missing required field `\w+` - at `\$.load`"),
        (["load", "planned"], "1/0", "load.planned"),
        (["load", "wire"], float("nan"), "load.wire"),
        (["seconds", "job"], float("inf"), "seconds.job"),
        (["bytes", "input"], -1, "bytes.input"),
        (["bytes", "input"], 10**400, "bytes.input"),
        (["bytes", "kernel"], None, "bytes.kernel"),
        (["rounds"], "2", "rounds"),
        (["workers"], 0, "workers"),
        (["workers"], 10**6, "`workers` is over the limit"),
        (["workers"], 1, "`per_worker` names worker"),
        (["traffic", 0, "receivers"], [99], "`traffic` names worker 99"),
        (["placement", "files", 0], [99], "`placement` names worker 99"),
        (["dataset"], {"id": 1}, "dataset.id"),
    ],
    ids=lambda value: f"{value!s:.20}",
)
def test_a_damaged_report_is_named(report, tmp_path, keys, value, message):
    inner = report
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = value
    saved(report, tmp_path)
    with pytest.raises(netcdc.InputError, match=f"saved.json.*{message}"):
        gather([tmp_path])


def test_a_damaged_index_is_named(tmp_path):
    index = read_index(STORED / "0.1.0/results/sweep.json")
    del index["runs"][1]["status"]
    with pytest.raises(netcdc.InputError, match=r"saved.json is damaged.*`status`.*runs\[1\]"):
        gather([saved(index, tmp_path)])


@pytest.mark.parametrize(
    ("folder", "restored", "text"),
    [
        (None, 0, "held by the workers"),
        ("/data/set", 0, "/data/set, on the workers' disks"),
        ("/data/set", 2, "/data/set, on the workers' disks; restored 2 damaged or missing slices"),
    ],
)
def test_the_summary_names_a_dataset(report, folder, restored, text):
    assert "Dataset" not in summarise_run(report, [])
    report["dataset"] = {"id": "1", "folder": folder, "restored_slices": restored}
    assert f"Dataset:        {text}" in summarise_run(report, []).splitlines()


@pytest.mark.parametrize("argument", ["--help", "plan"])
def test_quick_commands_do_not_load_the_schema(argument):
    command = [sys.executable, "-X", "importtime", "-m", "netcdc", argument]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports
    assert "msgspec" not in imports
