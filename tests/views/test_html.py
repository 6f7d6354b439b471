import json
from copy import deepcopy

import pytest

import netcdc
from netcdc.sweeps.reading import gather
from netcdc.views.html import write_page
from netcdc.views.html.charts import comparison_charts, load_charts
from netcdc.views.html.groups import group_runs, series


@pytest.fixture(scope="module")
def report():
    return netcdc.run("terasort", fetch=False, records=2000, workers=3, staged=True).report


def test_repeats_merge_and_transports_never_do(report):
    slower = deepcopy(report)
    slower["seconds"]["shuffle"] += 2
    groups = group_runs([report, slower, report | {"transport": "mixed"}])
    assert [len(group.reports) for group in groups] == [2, 1]
    assert groups[0].spread("seconds", "shuffle").mean == pytest.approx(
        report["seconds"]["shuffle"] + 1
    )
    assert len(series(groups, "network", ["transport"])) == 2


def test_generated_text_with_another_seed_is_a_repeat(report):
    def generated(size, **settings):
        return report | {"settings": settings, "bytes": report["bytes"] | {"input": size}}

    runs = [generated(650, records=20, seed=1), generated(640, records=20, seed=2)]
    groups = group_runs([*runs, generated(990, records=30, seed=1)])
    assert [len(group.reports) for group in groups] == [2, 1]


@pytest.mark.parametrize(("setting", "trait"), [("input", "others"), ("job", "job")])
def test_files_of_one_name_in_two_folders_are_not_repeats(report, setting, trait):
    paths = ("/data/even/a.py", "/data/skewed/a.py", "/data/even/a.py")
    groups = group_runs([report | {"settings": {setting: path}} for path in paths])
    assert [len(group.reports) for group in groups] == [2, 1]
    names = [group.traits[trait].removeprefix("input ").split(",")[0] for group in groups]
    assert names == ["even/a.py", "skewed/a.py"]


def test_each_bar_is_named_and_a_scheme_keeps_its_colour(report):
    runs = [report | {"scheme": s, "workers": k} for k, two in ((3, "ac"), (5, "bc")) for s in two]
    first, second = (chart.figure.axes[0] for chart in comparison_charts(group_runs(runs)))
    names = [text.get_text() for text in first.get_yticklabels()]
    assert names[1:] == ["a, r = s = 2", "c, r = s = 2"]
    a, c, b, c_again = (bar.get_facecolor() for bar in (*first.patches, *second.patches))
    assert c == c_again and len({a, b, c}) == 3


def test_a_load_chart_holds_one_job_and_transport(report):
    changes = ({}, {"transport": "mixed"}, {"job": "other"})
    runs = [report | change | {"workers": k} for change in changes for k in (3, 5)]
    charts = list(load_charts(group_runs(runs)))
    assert len(charts) == 3
    points = charts[0].figure.axes[1].containers[0].lines[0].get_xydata().tolist()
    assert points == [[3, report["load"]["wire"]], [5, report["load"]["wire"]]]


def test_names_stay_text_and_figures_are_the_same_each_time(report, tmp_path):
    named = report | {"scheme": "_<script>$\\bad{$", "job": '"><b>'}
    for name in "ab":
        write_page([named], [], tmp_path / name / "page.html", tmp_path / name)
    a, b = ({p.name: p.read_bytes() for p in (tmp_path / name).iterdir()} for name in "ab")
    assert a == b
    assert a["load-1.pdf"].startswith(b"%PDF")
    page = a["page.html"].decode()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    assert f"{report['stages']['decode']:.3f}" in page


def test_a_copy_is_not_a_repeat(report, tmp_path):
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_text(json.dumps(report))
    assert len(gather([tmp_path])[0]) == 1
