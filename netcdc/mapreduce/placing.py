"""Bringing all of an input to its holders, before a job or for many."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from netcdc import tasks
from netcdc.buffers import digest
from netcdc.control.exchanges import Drop
from netcdc.control.inputs import KeepSlices
from netcdc.errors import CheckError
from netcdc.exchange import manifest
from netcdc.exchange.store import Kind
from netcdc.jobs.formats import Lines
from netcdc.mapreduce import sizing
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.dataset import HeldDataset
from netcdc.mapreduce.inputs import OpenInput
from netcdc.mapreduce.waves import Cell, RoundInput, Wave
from netcdc.plans.files import to_document
from netcdc.progress import Steps
from netcdc.storage.description import Description, PlacedSlice

_WAVES_AT_ONCE = 3


async def preload(attempt: Attempt, input: RoundInput) -> RoundInput:
    """Place all input now if it fits in memory. Otherwise each wave places its own."""
    fills = [wave.fill for wave in input.waves if wave.fill]
    if not (fills and sizing.fits_in_memory(input.size, attempt.plan, attempt.config)):
        return input
    steps = Steps(attempt.progress, "placing input", len(fills))

    async def fill(number: int) -> None:
        await fills[number]()
        steps.advance()

    await tasks.in_window(len(fills), _WAVES_AT_ONCE, fill)
    return replace(input, waves=[replace(wave, fill=None) for wave in input.waves])


def new_id() -> str:
    return secrets.token_hex(8)


async def place_in_memory(attempt: Attempt, opened: OpenInput, waves: int) -> HeldDataset:
    """The dataset's buffers belong to the current operation."""
    slices = await place_slices(attempt, opened, waves, on_disk=False)
    description = describe(attempt, opened, waves, slices, new_id())
    pool = attempt.pool
    return HeldDataset(description, attempt.choice, opened.sample, pool.seats, owner=pool.operation)


async def place_slices(
    attempt: Attempt, opened: OpenInput, waves: int, *, on_disk: bool
) -> list[PlacedSlice]:
    """Place every wave, and have its holders keep it. They must agree on each slice."""
    input, pool = opened.as_waves(waves), attempt.pool
    steps = Steps(attempt.progress, "placing input", waves)
    entries: dict[Cell, bytes] = {}

    async def place(number: int) -> None:
        wave = input.waves[number]
        assert wave.fill
        await wave.fill()
        with attempt.ledger.placing():
            kept = await _keep(attempt, wave, on_disk)
        entries.update({Cell(number, file): entry for file, entry in kept.items()})
        if on_disk:
            pool.tell_workers(Drop(pool.operation, [Kind.SLICES], number))
        steps.advance()

    await tasks.in_window(waves, _WAVES_AT_ONCE, place)
    slices = [PlacedSlice(*cell, *manifest.entries(entries[cell]).item()) for cell in input.order]
    if (placed := sum(each.length for each in slices)) != (size := opened.size_as_waves(waves)):
        raise CheckError(f"The workers keep {placed:,} bytes, but the input has {size:,}.")
    return slices


def describe(
    attempt: Attempt, opened: OpenInput, waves: int, slices: list[PlacedSlice], id: str
) -> Description:
    return Description(
        id=id,
        replaces=[],
        reads=opened.reads.describe(),
        beginnings=opened.beginnings() if opened.reads == Lines() else None,
        size=opened.size,
        input_files=opened.files,
        seed=attempt.config.seed,
        scheme=attempt.choice.scheme,
        design=attempt.choice.design,
        reason=attempt.choice.reason,
        plan=to_document(attempt.plan),
        waves=waves,
        slices=slices,
        sample_digest=digest([opened.sample]),
    )


async def _keep(attempt: Attempt, wave: Wave, on_disk: bool) -> dict[int, bytes]:
    """The manifest's entry for each of the wave's files."""
    plan, [source], files = attempt.plan, wave.sources, sorted(file for file, _ in wave.slices)
    calls = {
        worker: KeepSlices(source, [file for file in files if worker in plan.files[file]], on_disk)
        for worker in range(plan.workers)
    }
    replicas = defaultdict[int, dict[int, bytes]](dict)
    for worker, entries in (await attempt.pool.ask_each(calls)).items():
        for file, entry in entries.items():
            replicas[file][worker] = entry
    return {file: _agree(attempt, file, replicas[file]) for file in files}


def _agree(attempt: Attempt, file: int, entries: Mapping[int, bytes]) -> bytes:
    attempt.require(f"File {file}", attempt.plan.files[file])
    (first, expected), *others = entries.items()
    for worker, entry in others:
        if entry != expected:
            what, remedy = f"The input of file {file} differs", "A generator must be deterministic."
            raise attempt.pool.disagreement(what, first, worker, remedy)
    return expected
