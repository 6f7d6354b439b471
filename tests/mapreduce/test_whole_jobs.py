"""Undisturbed jobs in memory: on every scheme, and with workers that are at fault."""

import pytest

import netcdc
from harness import read_output, sorted_bytes, write_records
from in_memory import cluster_of, each_scheme
from netcdc import coding
from netcdc.api import requests
from netcdc.control.mesh_service import _Column
from netcdc.exchange.codec import Assembly
from netcdc.progress import ignore


async def sort(folder, **options):
    records = write_records(folder / "in", 1001)
    paths = {"input": folder / "in", "output": folder / "out"}
    request = requests.prepare("terasort", paths | options)
    async with cluster_of(request.workers) as world:
        report = (await world.drive(world.coordinator.run(request, ignore))).report
    assert read_output(folder / "out") == sorted_bytes(records)
    return report


@each_scheme
async def test_every_scheme_sorts(tmp_path, scheme):
    report = await sort(tmp_path, **scheme)
    counts = report["bytes"]["shuffle"]
    assert counts["payload"] + counts["padding"] == sum(row["bytes"] for row in report["traffic"])


def wrong_sum(terms, known, out, true=coding.encode):
    true(terms, known, out)
    out[0] ^= 1


def wrong_range(column, start, stop, true=_Column.between):
    return true(column, start, stop) ^ 1


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [
        ((coding, "encode", wrong_sum), "On worker .* does not match its holders' digest"),
        ((Assembly, "add", lambda *_: None), "On worker .* but the maps made"),
        ((_Column, "between", wrong_range), "from worker .* does not match its reducers' digest"),
    ],
    ids=["a wrong sum", "values dropped", "a wrong part"],
)
async def test_a_faulty_worker_fails_the_job(tmp_path, monkeypatch, sabotage, cause):
    monkeypatch.setattr(*sabotage)
    reads_itself = sabotage[0] is Assembly  # Or it would drop its input too.
    with pytest.raises(netcdc.CheckError, match=cause):
        await sort(tmp_path, design="pg:2,2", shared_fs=reads_itself)
    assert not (tmp_path / "out").exists()
