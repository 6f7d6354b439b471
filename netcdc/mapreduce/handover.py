"""Between two rounds: the functions' blocks become the next round's slices.

Mostly a function's reducers hold its next file too, and then nothing moves.
"""

from collections.abc import Sequence

from netcdc import tasks
from netcdc.control.jobs import Reduced, Slice
from netcdc.exchange import manifest
from netcdc.exchange.manifest import Manifest
from netcdc.exchange.store import BufferSet, Kind
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.waves import Cell, RoundInput, Wave
from netcdc.plans.handover import handover, next_file
from netcdc.transport.tally import PLACEMENT

_SETS_AT_ONCE = 3


async def move_static(attempt: Attempt, results: Sequence[Reduced]) -> None:
    changes = [manifest.entries(result.packed_static) for result in results]
    sets = [attempt.buffers(Kind.STATIC, index) for index in range(max(map(len, changes)))]
    await _move(attempt, sets, changes)


async def move_blocks(attempt: Attempt, round: int, results: Sequence[Reduced]) -> RoundInput:
    blocks = [manifest.entries(result.blocks) for result in results]
    sets = [attempt.buffers(Kind.BLOCKS, round, index) for index in range(max(map(len, blocks)))]
    await _move(attempt, sets, blocks)

    plan, waves, places = attempt.plan, list[Wave](), []
    for index, source in enumerate(sets):
        for first in range(0, len(blocks), len(plan.files)):  # A wave has one slice of each file.
            layer = range(first, min(first + len(plan.files), len(blocks)))
            slices = [Slice(next_file(plan, q), q) for q in layer if index < len(blocks[q])]
            if slices:
                places += [(partition, Cell(len(waves), file)) for file, partition in slices]
                waves.append(Wave([source], slices))
    order = [cell for _, cell in sorted(places)]
    return RoundInput(waves, order, sum(result.size for result in results))


async def _move(attempt: Attempt, sets: Sequence[BufferSet], entries: Sequence[Manifest]) -> None:
    """Set i has each function's buffer i, which `entries` describe by function."""
    plan = attempt.plan
    if not (sets and (moves := handover(plan))):
        return
    route = await attempt.transfers.install(moves, PLACEMENT)

    async def move(index: int) -> None:
        described = manifest.blank(len(plan.functions), len(plan.files))
        for function, each in enumerate(entries):
            if index < len(each):
                described[function, next_file(plan, function)] = each[index]
        await attempt.transfers.deliver(
            route, sets[index], described, lambda part: plan.functions[part.function], lasting=True
        )

    with attempt.ledger.placing():
        await tasks.in_window(len(sets), _SETS_AT_ONCE, move)
