"""The coordinator's view of its workers: calls, losses, and notices that come late."""

import asyncio

import pytest

from in_memory import cluster_of
from netcdc.control.exchanges import CannotJoin, Demoted, OperationFailed, Unreachable
from netcdc.control.joining import Clock, Echo
from netcdc.errors import InputError, JobError, NetworkError, WorkerLost
from netcdc.transport.mesh import STOPPED, UNREACHED


async def connect(world, purpose="a test"):
    transfers = await world.drive(world.cluster.connector.connect(purpose))
    await world.settle()
    return transfers


async def notify(world, worker, notice):
    world.connections[worker].tell(notice)
    await world.settle()


def serve(world, worker, answer):
    world.node(worker).server.add([Echo.served_by(answer)])


def never(call):
    return asyncio.Future()


async def test_a_silent_worker_is_given_up_at_the_limit_and_told_why():
    async with cluster_of(3, lost_after="2s") as world:
        await world.pass_time(2, silent=[1])
        assert not world.pool.lost
        await world.pass_time(0.25, silent=[1])
        assert world.pool.lost == {1: "it was silent for 2 s"}
        assert "gave this worker up: it was silent" in str(world.workers[1].verdict)


async def test_a_coordinator_that_was_itself_stopped_blames_nobody():
    async with cluster_of(3, lost_after="2s") as world:
        await world.pass_time(0.5)
        world.now += 3600
        await world.pass_time(0.5, silent=[0, 1, 2])
        assert not world.pool.lost


async def test_calls_go_on_without_a_worker_that_is_lost_meanwhile():
    async with cluster_of(3) as world:
        serve(world, 1, never)
        world.after(4, lambda: world.kill(1))
        assert await world.drive(world.pool.ask_workers(Echo(b"x"))) == {0: b"x", 2: b"x"}
        with pytest.raises(WorkerLost, match=r"worker 1 .*connection closed"):
            await world.drive(world.pool.ask(1, Clock()))


async def test_an_error_names_its_worker_and_does_not_wait_for_the_others():
    def refuse(call):
        raise InputError("No such file.")

    async with cluster_of(3) as world:
        serve(world, 0, never)
        serve(world, 2, refuse)
        with pytest.raises(InputError, match=r"On worker 2 .*: No such file"):
            await world.drive(world.pool.ask_workers(Echo(b"")))
        assert not world.pool.lost


async def test_complaints_are_heard_together_so_that_only_the_culprit_goes():
    async with cluster_of(4) as world:
        await connect(world)
        for peer in (0, 1, 3):
            world.mesh(2).notices.unreachable(peer, "no route")
            await world.pass_time(0.25)
        assert not world.pool.lost
        await world.pass_time(1)
        assert list(world.pool.lost) == [2]
        assert "cannot reach worker 0" in world.pool.lost[2]


async def test_complaints_about_a_mesh_end_with_it_and_do_not_cut_the_next_hearing_short():
    async with cluster_of(4) as world:
        await connect(world)
        world.mesh(0).notices.unreachable(1, "no route")
        await world.pass_time(1.25)
        await connect(world, "another plan")
        for peer in (0, 3):
            world.mesh(2).notices.unreachable(peer, "no route")
            await world.pass_time(0.5)
        await world.pass_time(1)
        assert list(world.pool.lost) == [2]


async def test_notices_about_an_earlier_mesh_are_ignored():
    async with cluster_of(2) as world:
        await connect(world)
        old = world.pool.mesh
        await connect(world, "another plan")
        await notify(world, 0, Unreachable(old, 1, "closed"))
        await notify(world, 0, Demoted(old, 1, STOPPED))
        await notify(world, 0, CannotJoin(old, "no room"))
        await notify(world, 1, Demoted(world.pool.mesh, 0, UNREACHED))
        await world.pass_time(2)
        assert (world.pool.lost, world.pool.demotions) == ({}, {(1, 0): UNREACHED})


async def test_a_failure_fails_only_its_own_operation():
    async with cluster_of(2) as world:
        pool = world.pool
        pool.begin_operation().cancel()
        pool.end_operation([])
        failure = pool.begin_operation()
        await notify(world, 1, OperationFailed(pool.operation - 1, "JobError", "old"))
        assert not failure.done()
        await notify(world, 1, OperationFailed(pool.operation, "JobError", "new"))
        with pytest.raises(JobError, match=r"On worker 1 .*: new"):
            failure.result()


@pytest.mark.parametrize("node", [0, 2], ids=["worker", "coordinator"])
async def test_a_failure_between_operations_costs_only_the_mesh(node):
    async with cluster_of(2) as world:
        first = await connect(world)
        world.node(node).fail(NetworkError("A callback raised."))
        await world.settle()
        assert not world.meshes
        assert await connect(world) is not first
        assert (len(world.meshes), world.pool.lost) == (3, {})


@pytest.mark.parametrize(("why", "is_kept"), [(UNREACHED, True), (STOPPED, False)])
async def test_a_receiver_that_multicast_once_served_gets_a_new_mesh(why, is_kept):
    async with cluster_of(2) as world:
        first = await connect(world)
        await notify(world, 0, Demoted(world.pool.mesh, 1, why))
        assert (await connect(world) is first) == is_kept


async def test_multicast_that_was_asked_for_fails_with_the_receivers_own_reason():
    async with cluster_of(2, transport="multicast") as world:
        failure = world.pool.begin_operation()
        await connect(world)
        await notify(world, 1, CannotJoin(world.pool.mesh, "no room for groups"))
        await notify(world, 0, Demoted(world.pool.mesh, 1, UNREACHED))
        with pytest.raises(NetworkError, match=r"to worker 1 .*no room.*--transport auto"):
            failure.result()


async def test_with_fail_on_loss_this_operation_fails_and_every_later_one():
    async with cluster_of(3, fail_on_loss=True) as world:
        world.kill(2)
        for _ in range(2):
            with pytest.raises(WorkerLost, match=r"worker 2 .*--fail-on-loss"):
                await world.drive(world.pool.begin_operation())
            world.pool.end_operation([])


@pytest.mark.parametrize("when", ["before the mesh", "in the mesh"])
async def test_no_node_waits_for_a_lost_worker(when):
    async with cluster_of(3) as world:
        if when == "in the mesh":
            await connect(world)
        world.kill(1)
        await connect(world)
        assert [world.mesh(node).expect(1, 0, 0).result() for node in (0, 2, 3)] == [None] * 3


async def test_a_loss_follows_its_process_to_another_seat():
    async with cluster_of(3) as world:
        await connect(world)
        first, second, third = world.pool.seats
        world.pool.seat([third, first, second])
        world.kill(0)
        await world.settle()
        assert (list(world.pool.lost), world.pool.alive(), world.meshes) == ([1], [0, 2], [])
