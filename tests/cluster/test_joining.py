"""Workers that come too late, leave early, or are of another version."""

import asyncio
import gc
import platform
import weakref

import msgpack
import pytest

from in_memory import cluster_of, new_world, opening
from netcdc import __version__
from netcdc.control.joining import Dismiss, Heartbeat, Sent
from netcdc.control.message import Server
from netcdc.errors import NetworkError

PYTHON = platform.python_version()


async def waiting_for(size, **options):
    starting = asyncio.ensure_future(opening(size, **options).__aenter__())
    await asyncio.sleep(0)
    return starting


@pytest.mark.parametrize(
    ("hello", "cause"),
    [
        (["0.1.0", PYTHON, "far", 1, None, "badge"], f"has netcdc 0.1.0, not {__version__}"),
        (["9.0", PYTHON, "far", 1, None, "", {}, "a later field"], "has netcdc 9.0"),
        ([__version__, "3.1.0", "far"], "runs Python 3.1.0"),
    ],
    ids=["older", "newer", "another Python"],
)
async def test_a_worker_of_another_version_is_named_at_both_ends(hello, cause):
    with new_world() as world:
        starting, dismissals = await waiting_for(2), []
        connection = world.dial()
        connection.server = Server(pytest.fail, Dismiss.served_by(dismissals.append))
        connection.write(msgpack.packb([0, "hello", hello]))
        with pytest.raises(NetworkError, match=f"The worker on far {cause}"):
            await world.drive(starting)
        await world.settle()
        assert cause in dismissals[0].error


async def test_a_worker_that_leaves_before_all_have_joined_does_not_count():
    with new_world() as world:
        starting = await waiting_for(2, join_timeout="1s")
        world.start_worker()
        await world.settle()
        world.kill(0)
        await world.settle()
        world.start_worker()
        await world.pass_time(1)
        with pytest.raises(NetworkError, match="Only 1 of 2 workers joined within 1 s"):
            await world.drive(starting)
        assert "Only 1 of 2" in str(world.workers[1].verdict)


async def test_workers_are_dismissed_with_success_at_the_end():
    async with cluster_of(2) as world:
        pass
    assert [worker.verdict for worker in world.workers] == [None, None]


async def test_a_heartbeat_speaks_for_its_own_worker_only():
    async with cluster_of(2, lost_after="1s") as world:
        heartbeat = world.dial()
        heartbeat.tell(Heartbeat(world.pool.members[1].hello.badge))
        for _ in range(4):
            heartbeat.tell(Sent(0, 0))
            await world.pass_time(0.5, silent=[0, 1])
        assert list(world.pool.lost) == [0]


async def test_spare_workers_that_keep_calling_are_turned_away_and_not_remembered():
    async with cluster_of(1) as world:
        counts, far_ends = [world.cluster.control_tally().total()], []
        for _ in range(5):
            spare = world.start_worker()
            await world.settle()
            assert "has all 1 workers" in str(spare.verdict)
            counts.append(world.cluster.control_tally().total())
            far_ends.append(weakref.ref(world.connections.pop().transport.far))
        del spare, world.workers[1:]
        gc.collect()
        assert sum(end() is not None for end in far_ends) <= 1
        assert counts == sorted(set(counts))  # Their bytes stay counted.
