"""Whole jobs in memory, with workers lost or the job cancelled at one moment after another."""

import asyncio
import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import netcdc
from harness import read_output
from in_memory import cluster_of
from netcdc.api import requests
from netcdc.progress import ignore

MOMENTS = 25  # That are tried of each job, evenly spread.
WORKERS = 4
CODED = {"scheme": "li", "workers": WORKERS, "replicas": 2, "reducers": 2}
MOVING = CODED | {"reducers": 1}  # Each function has one reducer, and blocks move between rounds.
DATA = random.Random(0).randbytes(300)


def route_by_value(data, context):
    values, functions = np.frombuffer(data, np.uint8), context.setting.functions
    return [values[values.astype(int) * functions // 256 == q] for q in range(functions)]


def sort(pieces, context):
    yield np.sort(np.concatenate([np.empty(0, np.uint8), *pieces]))


def rounds(sample, setting):
    count = setting.rounds or 1
    for number in range(1, count + 1):
        yield netcdc.Round(route_by_value, sort, last=number == count)


SORT = netcdc.Job("sort bytes", netcdc.Records(1), rounds, iterates=True)


class Jobs:
    """Sorts DATA on a world's cluster, and checks every output."""

    def __init__(self, world, folder, options):
        self.world, self.folder, self.options = world, folder, options
        (folder / "in").write_bytes(DATA)
        self.held = None

    def request(self, **options):
        source = {} if self.held else {"input": self.folder / "in"}
        request = requests.prepare(SORT, source | self.options | options)
        return replace(request, held=self.held, durable=False)

    async def hold(self, source):
        """Have the input on the workers, as a dataset or as an earlier job's output."""
        coordinator = self.world.coordinator
        if source != "file":
            operate = coordinator.place if source == "dataset" else coordinator.run
            request = replace(self.request(), holds_output=True)
            self.held = (await self.world.drive(operate(request, ignore))).held
        await self.world.settle()

    async def sort(self, progress=ignore):
        request = self.request(output=self.folder / "out", overwrite=True)
        report = (await self.world.coordinator.run(request, progress)).report
        assert read_output(self.folder / "out") == bytes(sorted(DATA))
        return report

    async def assert_nothing_is_left(self):
        self.world.coordinator.release(self.held)
        await self.world.settle()
        assert self.world.stored() == 0


async def moments(folder, source, options):
    """Some numbers of events, from the start of an undisturbed job to its end."""
    async with cluster_of(WORKERS) as world:
        jobs = Jobs(world, folder, options)
        await jobs.hold(source)
        began = world.moment
        await world.drive(jobs.sort())
        return sorted({(world.moment - began) * step // MOMENTS for step in range(MOMENTS)})


CASES = {
    "waves": ("file", CODED | {"waves": 2}),
    "staged": ("file", CODED | {"waves": 2, "staged": True}),
    "shared file system": ("file", CODED | {"shared_fs": True}),
    "rounds": ("file", MOVING | {"rounds": 2}),
    "dataset": ("dataset", CODED | {"verify": "full"}),
    "dataset with a restart": ("dataset", MOVING),
    "earlier result": ("result", CODED | {"verify": "full"}),
}
each_case = pytest.mark.parametrize(("source", "options"), CASES.values(), ids=CASES)


@each_case
async def test_one_worker_is_lost(tmp_path, source, options):
    reports = []
    for moment in await moments(tmp_path, source, options):
        async with cluster_of(WORKERS) as world:
            jobs = Jobs(world, tmp_path, options)
            await jobs.hold(source)
            world.after(moment, lambda victim=moment % WORKERS: world.kill(victim))
            reports.append(await world.drive(jobs.sort()))
            await jobs.assert_nothing_is_left()
            assert list(world.pool.lost) == [moment % WORKERS]
    assert any(report["restarted"] for report in reports) == (options["reducers"] == 1)


async def test_a_second_worker_is_lost_while_the_first_loss_is_made_up_for(tmp_path):
    options, restarts = MOVING | {"waves": 2}, 0
    for moment in await moments(tmp_path, "file", options):
        async with cluster_of(WORKERS) as world:
            jobs = Jobs(world, tmp_path, options)
            world.after(30, lambda: world.kill(0))
            world.after(31 + moment, lambda victim=1 + moment % 3: world.kill(victim))
            restarts += (await world.drive(jobs.sort()))["restarted"]
            await jobs.assert_nothing_is_left()
    assert restarts == MOMENTS


async def test_a_job_that_starts_again_first_frees_the_workers_buffers(tmp_path):
    stored = []

    def progress(step):
        if (step.phase, step.done) == ("placing input", 0):
            stored.append(sum(len(world.node(worker).store) for worker in world.pool.alive()))
        elif step.phase == "reduce":
            world.kill(0)

    async with cluster_of(WORKERS) as world:
        assert (await world.drive(Jobs(world, tmp_path, MOVING).sort(progress)))["restarted"]
    assert stored == [0, 0]


async def test_no_round_of_a_restart_is_charged_with_the_abandoned_shuffle(tmp_path):
    def progress(step):
        if step.phase == "reduce":
            world.kill(0)

    async with cluster_of(WORKERS) as world:
        report = await world.drive(Jobs(world, tmp_path, MOVING).sort(progress))
    assert report["restarted"] and report["bytes"]["shuffle"]["payload"] > 0
    assert {row["payload"] for row in report["per_round"]} == {0}


async def test_a_dataset_that_loses_every_copy_of_a_file_is_named(tmp_path):
    async with cluster_of(WORKERS) as world:
        jobs = Jobs(world, tmp_path, CODED)
        await jobs.hold("dataset")
        world.kill(0, 1)
        with pytest.raises(netcdc.WorkerLost, match=r"File 0 .*0, 1.*cannot be placed again"):
            await world.drive(jobs.sort())
        assert not (tmp_path / "out/_SUCCESS").exists()


@each_case
async def test_a_cancelled_job_leaves_the_cluster_as_it_was(tmp_path, source, options):
    spread = await moments(tmp_path, source, options)
    async with cluster_of(WORKERS) as world:
        jobs, cancelled = Jobs(world, tmp_path, options), 0
        await jobs.hold(source)
        undisturbed = await world.drive(jobs.sort())
        for moment in spread[::2]:
            world.cluster.connector.disconnect()  # So that each job has all the moments.
            job = asyncio.ensure_future(jobs.sort())
            world.after(moment, job.cancel)
            with suppress(asyncio.CancelledError):
                await world.drive(job)
            cancelled += job.cancelled()
            report = await world.drive(jobs.sort())  # With the last job's messages on their way.
            assert report["bytes"]["shuffle"] == undisturbed["bytes"]["shuffle"]
            assert report["bytes"]["placement"] == undisturbed["bytes"]["placement"]
        await jobs.assert_nothing_is_left()
    assert cancelled > MOMENTS // 3


async def test_a_placement_that_is_cancelled_keeps_nothing(tmp_path):
    async with cluster_of(WORKERS) as world:
        jobs = Jobs(world, tmp_path, CODED | {"waves": 2})
        for moment in range(0, 1000, 5):
            placing = asyncio.ensure_future(world.coordinator.place(jobs.request(), ignore))
            world.after(moment, placing.cancel)
            with suppress(asyncio.CancelledError):
                await world.drive(placing)
                break
            await jobs.assert_nothing_is_left()
            assert not world.meshes  # Its messages may be astray.
        assert moment > 50
        assert world.stored() == 2 * WORKERS


async def test_jobs_in_a_row_share_one_mesh_and_count_only_their_own_bytes(tmp_path):
    async with cluster_of(WORKERS) as world:
        jobs = Jobs(world, tmp_path, CODED)
        first = await world.drive(jobs.sort())
        mesh, channels = world.mesh(0), len(world.mesh(0).channels)
        for _ in range(3):
            report = await world.drive(jobs.sort())
            for account in ("shuffle", "placement", "output"):
                assert report["bytes"][account] == first["bytes"][account]
        assert first["bytes"]["placement"] == first["bytes"]["output"] == len(DATA)
        assert (world.mesh(0), len(mesh.channels)) == (mesh, channels)
        await jobs.assert_nothing_is_left()
