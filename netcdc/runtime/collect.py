"""Bringing the parts of the output from their reducers into a folder."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash

from netcdc.buffers import Bytes
from netcdc.errors import CheckError, WorkerLost
from netcdc.runtime import outputs, tasks
from netcdc.runtime.courier import Courier
from netcdc.runtime.crew import Crew
from netcdc.runtime.progress import Progress
from netcdc.runtime.rounds import Rounds
from netcdc.transport.tally import OUTPUT

_PIECE_BYTES = 2 << 20
_PIECES_AHEAD = 2
_PARTS_AT_ONCE = 8


class Collector:
    def __init__(self, crew: Crew, courier: Courier, rounds: Rounds, staging: Path) -> None:
        self._crew, self._courier, self._rounds, self._staging = crew, courier, rounds, staging
        self._channels: dict[int, int] = {}

    async def collect(self, shared_fs: bool, progress: Callable[[Progress], None]) -> None:
        total = len(self._rounds.results)
        done = iter(range(1, total + 1))

        async def bring(function: int) -> None:
            while True:
                worker = await self._rounds.keeper(function)
                with suppress(WorkerLost):
                    await (self._have_written if shared_fs else self._fetch)(function, worker)
                    progress(Progress("writing output", next(done), total))
                    return

        progress(Progress("writing output", 0, total))
        await tasks.in_window(total, total if shared_fs else _PARTS_AT_ONCE, bring)

    async def _have_written(self, function: int, worker: int) -> None:
        await self._crew.ask(worker, "write_part", function=function, staging=str(self._staging))

    async def _fetch(self, function: int, worker: int) -> None:
        size, expected = self._rounds.results[function][:2]
        starts, state = range(0, size, _PIECE_BYTES), xxhash.xxh3_64()
        pieces = deque(self._request(function, worker, start) for start in starts[:_PIECES_AHEAD])
        with outputs.open_part(self._staging, function) as file:
            for index in range(len(starts)):
                piece = await pieces.popleft()
                if piece is None:
                    raise WorkerLost
                if index + _PIECES_AHEAD < len(starts):
                    pieces.append(self._request(function, worker, starts[index + _PIECES_AHEAD]))
                state.update(piece.data)
                await asyncio.to_thread(file.write, piece.data)
            await asyncio.to_thread(outputs.make_durable, file)
        if state.intdigest() != expected:
            raise CheckError(
                f"The part of function {function} from {self._crew.name(worker)} "
                "does not match its reducers' digest."
            )

    def _request(self, function: int, worker: int, start: int) -> asyncio.Future[Bytes | None]:
        crew, control = self._crew, self._crew.members[worker].control
        if worker not in self._channels:
            channel = self._courier.new_channel(worker, (crew.coordinator,), OUTPUT)
            crew.own.mesh.add_channels([channel])
            control.tell("connect", {"channels": [channel]})
            self._channels[worker] = channel.id
        size = min(_PIECE_BYTES, self._rounds.results[function].size - start)
        place = {"channel": self._channels[worker], "tag": next(self._courier.tags)}
        control.tell("send_part", place | {"function": function, "start": start, "size": size})
        return crew.own.mesh.inbox.expect(worker, place["channel"], place["tag"])
