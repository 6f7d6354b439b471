import subprocess
import sys
from pathlib import Path

import pytest

from netcdc.sweeps.grid import read_grid
from netcdc.sweeps.points import check_points

CONFIGS = Path(__file__).parents[1] / "configs"
NAMES = sorted(p.name for p in CONFIGS.glob("*.yaml") if not p.name.endswith(".design.yaml"))


@pytest.mark.parametrize("name", NAMES)
def test_every_point_has_a_plan(name):
    grid = read_grid(CONFIGS / name, {})
    points = check_points(grid.points, lambda _: None)
    assert [point.skipped for point in points] == [None] * len(grid.points)


def test_examples_are_copied_and_nothing_is_overwritten(tmp_path):
    (tmp_path / "paper.yaml").write_text("mine")
    subprocess.run([sys.executable, "-m", "netcdc", "examples", tmp_path], check=True)
    assert (tmp_path / "paper.yaml").read_text() == "mine"
    for name in ("quickstart.yaml", "example3.design.yaml", "my_scheme.py"):
        assert (tmp_path / name).read_bytes() == (CONFIGS / name).read_bytes()
