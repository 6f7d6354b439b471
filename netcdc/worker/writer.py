"""Serves the calls by which a worker writes its parts to a disk."""

from pathlib import Path

from netcdc.buffers import Bytes
from netcdc.control import jobs as calls
from netcdc.control.message import Handler
from netcdc.control.node import Node
from netcdc.exchange.store import BufferSet, Kind
from netcdc.storage import outputs
from netcdc.storage.local_output import LocalOutput
from netcdc.tasks import Background


class Writer:
    def __init__(self, node: Node, thread: Background) -> None:
        self._node, self._thread = node, thread
        self._folder: LocalOutput | None = None

    def handlers(self) -> list[Handler]:
        call = self._thread.call
        return [
            calls.WritePart.served_by(self._write_part),
            calls.OpenOutput.served_by(lambda opening: call(self._open, opening)),
            calls.StageOutput.served_by(self._stage),
            calls.ClearOutput.served_by(lambda clearing: call(self._opened.clear, clearing.living)),
            calls.CommitOutput.served_by(lambda _: call(self._opened.commit)),
        ]

    def keep_old_output(self) -> None:
        if self._folder:
            self._folder.keep_old()

    def close(self) -> None:
        if self._folder:
            self._folder.close()

    @property
    def _opened(self) -> LocalOutput:
        assert self._folder
        return self._folder

    def _part(self, function: int) -> list[Bytes]:
        return self._node.store.column(BufferSet(self._node.operation, Kind.PARTS), function)

    async def _write_part(self, call: calls.WritePart) -> None:
        blocks = self._part(call.function)
        await self._thread.call(outputs.write_part, Path(call.staging), call.function, blocks)

    def _open(self, call: calls.OpenOutput) -> None:
        self._folder = LocalOutput(call.parent, call.worker, call.overwrite, call.run)

    async def _stage(self, call: calls.StageOutput) -> None:
        parts = {function: self._part(function) for function in call.functions}
        await self._thread.call(self._opened.stage, parts)
