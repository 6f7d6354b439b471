"""Datasets that are kept on the workers' disks: finding one, and keeping a new one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from netcdc import tasks
from netcdc.buffers import as_bytes, digest
from netcdc.cluster import seats
from netcdc.cluster.pool import Pool
from netcdc.cluster.running import RunningCluster
from netcdc.control import inputs as calls
from netcdc.errors import InputError
from netcdc.jobs import slices
from netcdc.mapreduce import placing, sizing
from netcdc.mapreduce.attempt import Attempt, name_workers
from netcdc.mapreduce.dataset import HeldDataset
from netcdc.mapreduce.inputs import OpenInput
from netcdc.plans.files import from_document
from netcdc.plans.verifier import verify
from netcdc.schemes import Choice
from netcdc.storage import description
from netcdc.storage.datasets import Holding, current

Holdings = Mapping[int, Sequence[Holding]]  # By worker.

_PLACE_AGAIN = "place the input again with --input and --overwrite"


async def find(cluster: RunningCluster, folder: str) -> HeldDataset:
    """The dataset in the workers' `folder`. Each worker is seated by what it holds."""
    pool = cluster.pool
    everything = await pool.ask_workers(calls.ListHoldings(folder))
    id = current([holding for each in everything.values() for holding in each], folder)
    if id is None:
        raise InputError(
            f"No worker has a whole dataset in {folder}. "
            "Check the path, or give --input to place one."
        )
    held = {w: [h for h in each if h.dataset == id] for w, each in everything.items()}
    text, described = await _read_description(pool, folder, held)
    plan = from_document(described.plan)
    if plan.workers != pool.coordinator:
        raise InputError(
            f"The dataset in {folder} was placed on {plan.workers} workers, and this run has "
            f"{pool.coordinator}. Start {plan.workers}, with --workers {plan.workers}; a new, "
            "empty worker can stand in for a missing one."
        )
    await tasks.in_background(lambda: verify(plan))

    by_process = {pool.seats[worker]: each for worker, each in held.items()}
    order = _seat(by_process, cluster.seats_apart(plan.files + plan.functions))
    own = [_at(by_process.get(process, []), seat) for seat, process in enumerate(order)]
    for file, holders in enumerate(plan.files):
        if not any(own[worker] for worker in holders):
            raise InputError(
                f"Too few of the workers of the dataset in {folder} are here: file {file} is only "
                f"on {name_workers(holders)}, and no worker has such a seat. "
                f"Start workers on the hosts that have them, or {_PLACE_AGAIN}."
            )
    sample = await _read_sample(pool, folder, held, described.sample_digest)
    pool.seat(order)

    await pool.ask_each({w: calls.OpenSeat(folder, w, id, False, []) for w in range(plan.workers)})
    repairs = {}
    for worker, holding in enumerate(own):
        wanted = sample if worker in plan.files[0] else None
        if not (holding and holding.workers and (wanted is None or holding.has_sample)):
            repairs[worker] = calls.Describe(text, wanted)
    await pool.ask_each(repairs)
    await _commit(pool, described.replaces)
    choice = Choice(plan, described.scheme, described.design, described.reason)
    return HeldDataset(described, choice, as_bytes(sample), order, folder=folder)


async def keep(attempt: Attempt, opened: OpenInput, waves: int, folder: str) -> HeldDataset:
    """Place the input on the workers' disks. What was there stays until the new one is whole."""
    pool, plan, id = attempt.pool, attempt.plan, placing.new_id()
    found = [
        h for each in (await pool.ask_workers(calls.ListHoldings(folder))).values() for h in each
    ]
    earlier = {holding.dataset for holding in found if holding.committed}
    if earlier and not attempt.config.overwrite:
        raise InputError(
            f"The workers keep a dataset in {folder}. Leave out the input to use that one, "
            "choose another folder, or add --overwrite."
        )
    await pool.ask_each(
        {w: calls.OpenSeat(folder, w, id, True, sorted(earlier)) for w in range(plan.workers)}
    )
    placed = await placing.place_slices(attempt, opened, waves, on_disk=True)

    # Every later command fetches the sample, so it is no larger than pays.
    sample = slices.thin(opened.reads, opened.sample, sizing.sample_bytes(opened.size))
    replaces = sorted(earlier.union(*(holding.replaces for holding in found if holding.committed)))
    described = msgspec.structs.replace(
        placing.describe(attempt, opened, waves, placed, id),
        replaces=replaces,
        sample_digest=digest([sample]),
    )
    text, sampled = described.encode(), dict.fromkeys(plan.files[0], sample.tobytes())
    await pool.ask_each({w: calls.Describe(text, sampled.get(w)) for w in range(plan.workers)})
    for file, holders in enumerate(plan.files):
        attempt.require(f"File {file}", holders)
    await _commit(pool, replaces)
    return HeldDataset(described, attempt.choice, sample, pool.seats, folder=folder)


async def _commit(pool: Pool, replaced: list[str]) -> None:
    await pool.ask_workers(calls.CommitSeat())
    if replaced:
        await pool.ask_workers(calls.RemoveDatasets(replaced))


def _seat(held: Holdings, usual: Sequence[int]) -> list[int]:
    """`held` is by process. Of several that have a seat, the one with most of it gets it."""
    ranks = defaultdict(list)
    for process, holdings in held.items():
        for holding in holdings:
            if holding.seat < len(usual):
                ranks[holding.seat].append((-holding.size, process != usual[holding.seat], process))
    options = [[process for *_, process in sorted(ranks[seat])] for seat in range(len(usual))]
    return seats.seat_by_holdings(options, usual)


def _at(holdings: Sequence[Holding], seat: int) -> Holding | None:
    return next((holding for holding in holdings if holding.seat == seat), None)


async def _read_description(
    pool: Pool, folder: str, held: Holdings
) -> tuple[bytes, description.Description]:
    for worker, holdings in held.items():
        for holding in (each for each in holdings if each.workers):
            call = calls.ReadDescription(folder, holding)
            for text in (await pool.ask_each({worker: call})).values():
                if described := description.decode(text, folder):
                    return text, described
    raise _lost("description", folder)


async def _read_sample(pool: Pool, folder: str, held: Holdings, expected: int) -> bytes:
    for worker, holdings in held.items():
        for holding in (each for each in holdings if each.has_sample):
            call = calls.ReadSample(folder, holding)
            for sample in (await pool.ask_each({worker: call})).values():
                if digest([as_bytes(sample)]) == expected:
                    return sample
    raise _lost("sample", folder)


def _lost(what: str, folder: str) -> InputError:
    return InputError(
        f"Every copy of the {what} of the dataset in {folder} is damaged or missing. "
        f"Start a worker that has one, or {_PLACE_AGAIN}."
    )
