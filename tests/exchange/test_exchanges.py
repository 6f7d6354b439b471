"""Plans carried out by real nodes in memory. Each reducer must get the IVs that were mapped."""

import asyncio
import functools
import itertools
import random

import numpy as np
import pytest

import netcdc
from in_memory import cluster_of, each_scheme
from netcdc import coding
from netcdc.cluster import transfers as transfers_module
from netcdc.control.exchanges import Drop
from netcdc.errors import CheckError, WorkerLost
from netcdc.exchange import manifest
from netcdc.exchange.repair import Orphaned, survivor_plan
from netcdc.exchange.store import BufferSet, Kind
from netcdc.mapreduce.ledger import Ledger, tally_of
from netcdc.plans import measures
from netcdc.transport.tally import CODED, RECOVERY, SHUFFLE

FANO = {"design": "pg:2,2"}
IN_THIRDS = {"workers": 5, "scheme": "li", "replicas": 3, "reducers": 2}
EQUAL, UNEQUAL, TINY, EMPTY = [840], [0, 0, 1, 2, 7, 100, 301], [1, 1, 2, 50], [0]

plan_of = functools.cache(netcdc.build_plan)


class Wave:
    """Random IVs on their holders, with lengths drawn from `lengths`."""

    def __init__(self, world, plan, lengths, number=0, seed=0):
        self.world, self.plan = world, plan
        self.buffers = BufferSet(0, Kind.VALUES, number)
        self.manifest = manifest.blank(len(plan.functions), len(plan.files))
        self.values, chance = {}, random.Random(number + seed)
        for iv in np.ndindex(self.manifest.shape):
            self.values[iv] = chance.randbytes(chance.choice(lengths))
            value = np.frombuffer(self.values[iv], np.uint8)
            self.manifest[iv] = manifest.entries(manifest.describe([value]))[0]
            for holder in plan.files[iv[1]] if len(value) else ():
                self.held_by(holder)[iv] = value

    def held_by(self, worker):
        return self.world.node(worker).store[self.buffers]

    async def shuffle(self, barrier=None):
        plan, transfers = self.plan, await self.world.cluster.connector.connect("a test")
        route = await transfers.install(plan.transmissions, SHUFFLE, plan)
        await transfers.deliver(
            route,
            self.buffers,
            self.manifest,
            lambda part: plan.files[part.file],
            timed=True,
            barrier=barrier,
        )

    def lacking(self):
        """Each living reducer, with each IV of its functions that it does not have right."""
        return [
            (worker, iv)
            for iv, value in self.values.items()
            for worker in self.world.pool.alive(self.plan.functions[iv[0]])
            if bytes(self.held_by(worker).get(iv, b"")) != value
        ]


def sent(world, account):
    snapshots = [world.node(worker).snapshot() for worker in range(len(world.workers))]
    return tally_of(snapshots)[account, CODED]


async def connected(world, plan):
    transfers = await world.drive(world.cluster.connector.connect("a test"))
    await world.drive(transfers.install(plan.transmissions, SHUFFLE, plan))
    return transfers


@each_scheme
async def test_every_scheme_delivers_values_of_any_lengths_in_the_bytes_of_its_plan(scheme):
    plan = plan_of(**scheme)
    async with cluster_of(plan.workers) as world:
        await connected(world, plan)
        ledger = Ledger(plan)
        ledger.begin_round("")
        for number, lengths in enumerate([EQUAL, UNEQUAL, EMPTY]):
            wave = Wave(world, plan, lengths, number)
            await world.drive(wave.shuffle())
            assert not wave.lacking()
            ledger.expect(wave.manifest)
            if lengths is EQUAL:
                load = sent(world, SHUFFLE) / wave.manifest["length"].sum()
                assert load == pytest.approx(float(measures.load(plan)))
                assert not any(snapshot.padding for snapshot in world.pool.snapshots.values())
        snapshots = {worker: world.node(worker).snapshot() for worker in range(plan.workers)}
        assert ledger.discrepancy(snapshots, world.pool.alive()) is None
        assert sent(world, RECOVERY) == 0


@pytest.mark.parametrize("seed", range(5))
async def test_waves_at_once_whose_messages_come_in_any_order(seed):
    plan = plan_of(**IN_THIRDS)
    async with cluster_of(plan.workers, seed) as world:
        await connected(world, plan)
        waves = [Wave(world, plan, UNEQUAL, number) for number in range(3)]
        await world.drive(asyncio.gather(*(wave.shuffle() for wave in waves)))
        assert [wave.lacking() for wave in waves] == [[], [], []]


async def test_padding_is_what_a_sum_has_beyond_the_mean_of_its_terms():
    plan = plan_of(**FANO)
    async with cluster_of(plan.workers) as world:
        wave = Wave(world, plan, UNEQUAL)
        await world.drive(wave.shuffle())
        padding = sum(snapshot.padding for snapshot in world.pool.snapshots.values())
        sums = [[len(wave.values[t[:2]]) for t in each.terms] for each in plan.transmissions]
        assert padding == sum(abs(one - other) / 2 for one, other in sums) > 0


async def test_a_staged_exchange_encodes_then_sends_then_decodes():
    plan, seen = plan_of(**FANO), []

    async def barrier():
        phases = {phase for worker in range(7) for phase in world.node(worker).meter.spans}
        seen.append((phases, sent(world, SHUFFLE), len(wave.lacking())))

    async with cluster_of(plan.workers) as world:
        wave = Wave(world, plan, [10])
        await world.drive(wave.shuffle(barrier))
        await barrier()
    assert seen == [
        (set(), 0, 84),
        ({"encode"}, 0, 84),
        ({"encode", "transfer"}, 210, 84),
        ({"encode", "transfer", "decode"}, 210, 0),
    ]


async def test_a_wrong_sum_is_refused_and_its_sender_named(monkeypatch):
    plan = plan_of(**FANO)
    wrong = plan.transmissions[5]

    def encode(terms, known, out, true=coding.encode):
        true(terms, known, out)
        out[-1] ^= terms == wrong.terms

    monkeypatch.setattr(coding, "encode", encode)
    async with cluster_of(plan.workers) as world:
        wave = Wave(world, plan, EQUAL)
        with pytest.raises(CheckError, match=f"from worker {wrong.sender}, does not match"):
            await world.drive(wave.shuffle())
        await world.settle()
        assert wave.lacking()
        assert not any(iv in wave.held_by(worker) for worker, iv in wave.lacking())


@pytest.mark.parametrize(
    ("scheme", "lengths"),
    [(FANO, UNEQUAL), (IN_THIRDS, TINY)],
    ids=["whole values", "values shorter than their number of parts"],
)
@pytest.mark.parametrize("barrier", [None, lambda: asyncio.sleep(0)], ids=["overlapped", "staged"])
async def test_a_sender_is_lost_at_any_moment(scheme, lengths, barrier):
    plan, repaired = plan_of(**scheme), []
    for moment in itertools.count(0, 3):
        async with cluster_of(plan.workers) as world:
            await connected(world, plan)
            wave = Wave(world, plan, lengths)
            world.after(moment, lambda victim=moment % plan.workers: world.kill(victim))
            await world.drive(wave.shuffle(barrier))
            assert not wave.lacking(), moment
            repaired.append(sent(world, RECOVERY))
            if not world.pool.lost:
                break
    assert repaired[0] > repaired[-1] == 0


async def test_a_loss_costs_only_what_the_lost_worker_was_to_send():
    plan = plan_of(**FANO)
    async with cluster_of(plan.workers) as world:
        await connected(world, plan)
        world.kill(3)
        await world.drive(Wave(world, plan, [10]).shuffle())
        # It had three sums, of two IVs each.
        assert (sent(world, SHUFFLE), sent(world, RECOVERY)) == (180, 60)


@pytest.mark.parametrize("scheme", [FANO, IN_THIRDS], ids=["whole values", "parts"])
@pytest.mark.parametrize("seed", range(4))
async def test_the_sender_of_a_patch_is_lost_too(scheme, seed):
    plan = plan_of(**scheme)

    def kill_the_first_to_repair(channel):
        if channel.account == RECOVERY and len(world.pool.lost) == 1:
            world.kill(channel.sender)
            world.on_send = lambda _: None

    async with cluster_of(plan.workers, seed) as world:
        await connected(world, plan)
        wave, world.on_send = Wave(world, plan, TINY), kill_the_first_to_repair
        world.kill(seed)
        await world.drive(wave.shuffle())
        assert len(world.pool.lost) == 2
        assert not wave.lacking()


async def test_an_empty_value_that_a_loss_left_in_parts_does_not_disturb_the_next_round():
    plan = plan_of(**IN_THIRDS)
    async with cluster_of(plan.workers) as world:
        world.kill(0)
        for seed in range(2):
            wave = Wave(world, plan, [0, 9], seed=seed)
            await world.drive(wave.shuffle())
            assert not wave.lacking()
            world.pool.tell_workers(Drop(0, [Kind.VALUES]))
            await world.settle()


async def test_values_whose_holders_are_all_lost_are_orphaned():
    plan = plan_of(**FANO)
    async with cluster_of(plan.workers) as world:
        await connected(world, plan)
        world.kill(*plan.files[2])
        with pytest.raises(Orphaned, match="file 2"):
            await world.drive(Wave(world, plan, EQUAL).shuffle())


@pytest.mark.parametrize("survivors", [[4], [0, 6], [0, 2, 3, 5]], ids=str)
async def test_the_plan_for_survivors_delivers_everything_without_the_others(survivors):
    plan = survivor_plan(plan_of(**FANO), survivors)
    async with cluster_of(plan.workers) as world:
        world.kill(*set(range(7)) - set(survivors))
        wave = Wave(world, plan, UNEQUAL)
        await world.drive(wave.shuffle())
        assert not wave.lacking()
        assert sent(world, RECOVERY) == 0


async def test_a_cluster_that_has_lost_a_worker_does_not_gather_patches_without_end():
    plan, most = plan_of(**IN_THIRDS), []
    async with cluster_of(plan.workers) as world:
        world.kill(0)
        for number in range(3 * transfers_module.MOST_ROUTES // 2):
            wave = Wave(world, plan, [0, 9], number)  # Each needs another patch.
            await world.drive(wave.shuffle())
            most.append(len(world.mesh(1).channels))
    assert most[-1] < max(most)


@pytest.mark.parametrize("sizes", [[], [5], [4, 4], [0, 3, 0, 0, 9, 1, 0], [1] * 30], ids=str)
async def test_buffers_are_fetched_end_to_end_in_pieces(monkeypatch, sizes):
    monkeypatch.setattr(transfers_module, "_FETCHED_BYTES", 4)
    source, chance = BufferSet(0, Kind.PARTS), random.Random(0)
    blocks = [chance.randbytes(size) for size in sizes]

    async def fetch():
        return [bytes(piece) async for piece in transfers.fetch(0, source, 7, sum(sizes))]

    async with cluster_of(1) as world:
        transfers = await world.drive(world.cluster.connector.connect("a test"))
        for index, block in reversed(list(enumerate(blocks))):
            world.node(0).store[source][index, 7] = np.frombuffer(block, np.uint8)
        pieces = await world.drive(fetch())
        assert b"".join(pieces) == b"".join(blocks)
        assert all(len(piece) <= 4 for piece in pieces)
        if sizes:
            world.after(1, lambda: world.kill(0))
            with pytest.raises(WorkerLost, match="worker 0"):
                await world.drive(fetch())
