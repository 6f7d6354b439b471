from netcdc.schemes import comparison
from netcdc.schemes.comparison import compare


def test_a_design_sets_r_where_the_planner_cannot(monkeypatch):
    monkeypatch.setattr(comparison, "LIMIT", comparison.Limit(100, 100, 100, 10_000))  # For speed.
    monkeypatch.setattr(comparison, "LARGEST", comparison.LIMIT)
    rows = compare(designs="spread:162,2,81").rows
    assert {(row["workers"], row["replicas"]) for row in rows} == {(162, 81)}


def test_a_design_for_other_workers_is_pointed_out():
    notes = compare(designs=["complete:3,2", "td:2,3,2"]).notes
    assert "td:2,3,2 has 4 workers; the built-in schemes are shown for 3." in notes
