"""Bringing the parts of the output from their reducers into a folder."""

import asyncio
from contextlib import suppress

import xxhash

from netcdc import tasks
from netcdc.control.jobs import WritePart
from netcdc.errors import CheckError, WorkerLost
from netcdc.exchange.store import Kind
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.reduce import Parts
from netcdc.progress import Steps
from netcdc.storage import outputs
from netcdc.storage.outputs import OutputFolder

_PARTS_AT_ONCE = 8


async def collect(attempt: Attempt, parts: Parts, folder: OutputFolder) -> None:
    total, shared_fs = len(parts.results), attempt.config.shared_fs
    steps = Steps(attempt.progress, "writing output", total)

    async def bring(function: int) -> None:
        while True:
            worker = await parts.keeper(function)
            with suppress(WorkerLost):
                if shared_fs:
                    await attempt.pool.ask(worker, WritePart(function, str(folder.staging)))
                else:
                    await _fetch(attempt, parts, function, worker, folder)
                steps.advance()
                return

    await tasks.in_window(total, total if shared_fs else _PARTS_AT_ONCE, bring)


async def _fetch(
    attempt: Attempt, parts: Parts, function: int, worker: int, folder: OutputFolder
) -> None:
    expected, digest = parts.results[function], xxhash.xxh3_64()
    pieces = attempt.transfers.fetch(worker, attempt.buffers(Kind.PARTS), function, expected.size)
    with outputs.open_part(folder.staging, function) as file:
        async for piece in pieces:
            digest.update(piece.data)
            await asyncio.to_thread(file.write, piece.data)
        if folder.durable:
            await asyncio.to_thread(outputs.make_durable, file)
    if digest.intdigest() != expected.digest:
        raise CheckError(
            f"The part of function {function} from {attempt.pool.name(worker)} "
            "does not match its reducers' digest."
        )
