import csv
import io
import json
import re

import pytest

from harness import CONFIGS, cli
from netcdc.views.spreadsheet import write_csv


def netcdc(*arguments, status=0):
    done = cli(*arguments)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_plan_shows_who_stores_and_sends_what():
    lines = netcdc("plan", "--design", CONFIGS / "example3.design.yaml").stdout.splitlines()
    lines = [" ".join(line.split()) for line in lines]
    assert "symmetric 2-(7,3,1) design" in lines[1]
    assert {"0 0 1 3 0 1 3 2 4 5 6", "0 1 4 5 6 v[0,1] + v[1,0]", "Load 3/7 = 0.429"} <= set(lines)


def test_a_long_plan_is_cut_short_unless_all_is_asked_for():
    assert "365 more transmissions" in netcdc("plan", "--design", "pg:2,5").stdout
    assert netcdc("plan", "--design", "pg:2,5", "--all").stdout.count(" + ") == 465


def test_plan_writes_a_file_that_verify_proves_until_it_is_broken(tmp_path):
    path = tmp_path / "plan.json"
    planned = json.loads(netcdc("plan", "--design", "pg:3,2", "--out", path, "--json").stdout)
    verified = json.loads(netcdc("verify", path, "--json").stdout)
    expected = {"workers": 15, "files": 15, "replicas": "7", "load": "7/15", "lower_bound": "28/75"}
    assert expected.items() <= planned.items() & verified.items()

    document = json.loads(path.read_text())
    del document["transmissions"][0]
    path.write_text(json.dumps(document))
    failed = netcdc("verify", path, "--json", status=1)
    assert json.loads(failed.stdout)["verified"] is False
    assert "needs part 0 (of 3) of the IV v[0,1]" in failed.stderr
    path.write_text("{")
    assert "not valid JSON" in netcdc("verify", path, status=2).stderr


def test_a_plan_never_replaces_its_design(tmp_path):
    design = tmp_path / "design.json"
    design.write_text("[[1, 2], [2, 3]]")
    assert "is the design" in netcdc("plan", "--design", design, "--out", design, status=2).stderr
    assert design.read_text() == "[[1, 2], [2, 3]]"


@pytest.mark.parametrize("command", ["plan", "compare"])
def test_what_a_scheme_prints_stays_out_of_the_json(tmp_path, command):
    scheme = tmp_path / "chatty.py"
    scheme.write_text((CONFIGS / "my_scheme.py").read_text() + "print('loading')")
    done = netcdc(command, "--workers", 7, "--scheme", f"{scheme}:build", "--json")
    assert json.loads(done.stdout)
    assert "loading" in done.stderr


def test_labels_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "d.json").write_text(json.dumps([["[red]", "\x1b[2J"], ["[red]", "c"]]))
    assert r"[red] \x1b[2J c" in netcdc("plan", "--design", tmp_path / "d.json").stdout


def test_designs_lists_families_and_members():
    assert "inversive:Q" in netcdc("designs").stdout
    assert "3-(8,4,1) design" in netcdc("designs", "--workers", 14).stdout
    rows = json.loads(netcdc("designs", "--workers", 9, "--json").stdout)
    assert {row["design"]: row["load"] for row in rows}["td:2,3,3"] == "5/9"


def test_compare_lists_built_in_and_own_schemes_with_their_baselines(tmp_path):
    plan = tmp_path / "=1+1.json"
    netcdc("plan", "--scheme", "li", "--workers", 7, "--replicas", 2, "--out", plan)
    mine = f"{CONFIGS}/my_scheme.py:build"
    done = netcdc("compare", "--workers", 7, "--scheme", mine, "--plan", plan, "--csv")
    loads = {
        (r["scheme"], r["placement"]): r["load"] for r in csv.DictReader(io.StringIO(done.stdout))
    }
    assert {
        ("design", "pg:2,2"): "3/7",
        ("li", "li"): "11/25",
        ("symmetric", "pg:2,2"): "6/7",
        ("uncoded-unicast", "pg:2,2"): "12/7",
        ("classic", "classic"): "6/7",
        ("my_scheme.py:build", "my_scheme.py:build"): "4/7",
        ("uncoded-multicast", "my_scheme.py:build"): "6/7",
        ("plan", "'=1+1.json"): "5/9",
    }.items() <= loads.items()
    assert "Left out hypercube" in done.stderr


def test_compare_says_when_classic_would_win():
    sizes = ("compare", "--workers", 7, "--rate", "100mbit")
    assert "design on pg:2,2 would beat classic" in netcdc(*sizes).stdout
    assert "classic would win" in netcdc(*sizes, "--topology", "switched").stdout
    rows = json.loads(netcdc(*sizes, "--rounds", 10, "--size", "1GB", "--json").stdout)
    [chosen] = [row for row in rows if row["chosen"]]
    assert round(chosen["total_seconds"]) == round(83.52 * (1 + 10 * 3 / 7))
    assert "needs --rate" in netcdc("compare", "--workers", 7, "--rounds", 2, status=2).stderr


def test_compare_fits_a_narrow_terminal_and_loses_no_cell(monkeypatch):
    def tables(width):
        monkeypatch.setenv("COLUMNS", width)
        *found, _ = netcdc("compare", "--workers", 4, "--rate", "1G").stdout.split("\n\n")
        return [table.splitlines() for table in found]

    [whole], narrow = tables(""), tables("80")
    assert max(map(len, whole)) > 80 >= max(len(line) for table in narrow for line in table)
    for line, *pieces in zip(whole, *narrow, strict=True):
        cells, *cut = (re.split("  +", each) for each in (line, *pieces))
        assert all(piece[:2] == cells[:2] for piece in cut)
        assert [cell for piece in cut for cell in piece[2:]] == cells[2:]


def test_the_planner_speaks_of_a_smaller_r_only_if_there_is_one():
    assert "smaller r" not in netcdc("plan", "--workers", 1).stdout
    assert "smaller r" in netcdc("plan", "--workers", 7).stdout


def test_csv_keeps_text_inert_and_numbers_numeric():
    file = io.StringIO(newline="")
    write_csv([{"=key": "@cmd", "n": -1}, {"n": 0.5, "later": " +x,y"}], file)
    assert file.getvalue().splitlines() == ["'=key,n,later", "'@cmd,-1,", ',0.5,"\' +x,y"']


def test_a_users_scheme_is_described_by_its_own_sizes(tmp_path):
    source = "import netcdc\ndef build(k, r, s): return netcdc.build_plan(scheme='classic')\n"
    (tmp_path / "Mine.PY").write_text(source)
    first = netcdc("plan", "--scheme", f"{tmp_path}/Mine.PY:build", "--workers", 7).stdout
    assert first.splitlines()[0].endswith("K = 7, r = 1 and s = 1.")


@pytest.mark.parametrize(
    "line",
    [
        "run terasort --output a --records 1 --output=b",
        "run terasort --records 1 --param k=1 --param k=2",
        "plan --workers 3 --workers 4",
        "sweep s.yaml --output a --output b",
        "lab down --name a --name b",
    ],
)
def test_a_repeated_option_is_never_dropped(line):
    assert re.search("is given (2 times|twice)", netcdc(*line.split(), status=2).stderr)
