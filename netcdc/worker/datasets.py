"""Serves the calls by which a worker keeps its slices of a dataset, in memory or on its disk."""

from collections.abc import Mapping

from netcdc.buffers import Bytes, read_only
from netcdc.control import inputs as calls
from netcdc.control.message import Handler
from netcdc.control.node import Node
from netcdc.exchange import manifest
from netcdc.exchange.store import joined
from netcdc.storage import datasets
from netcdc.storage.datasets import Seat
from netcdc.tasks import Background


class DatasetService:
    def __init__(self, node: Node, thread: Background) -> None:
        self._node, self._thread = node, thread
        self._seat: Seat | None = None

    def handlers(self) -> list[Handler]:
        run = self._thread.call
        return [
            calls.KeepSlices.served_by(self._keep),
            calls.LoadSlices.served_by(self._load),
            calls.ListHoldings.served_by(lambda call: run(datasets.holdings, call.folder)),
            calls.ReadDescription.served_by(
                lambda call: run(datasets.read_description, call.folder, call.holding)
            ),
            calls.ReadSample.served_by(
                lambda call: run(datasets.read_sample, call.folder, call.holding)
            ),
            calls.OpenSeat.served_by(lambda call: run(self._open, call)),
            calls.Describe.served_by(
                lambda call: run(self._opened.describe, call.description, call.sample)
            ),
            calls.CommitSeat.served_by(lambda _: run(self._opened.commit)),
            calls.RemoveDatasets.served_by(lambda call: run(self._opened.remove, call.replaced)),
        ]

    def close(self) -> None:
        if self._seat:
            self._seat.close()

    @property
    def _opened(self) -> Seat:
        assert self._seat
        return self._seat

    def _open(self, call: calls.OpenSeat) -> None:
        self.close()
        self._seat = Seat(call.folder, call.seat, call.dataset)
        if call.is_new:
            self._seat.begin(call.spare)

    async def _keep(self, call: calls.KeepSlices) -> dict[int, bytes]:
        store = self._node.store
        pieces = {file: store.column(call.slices, file) for file in call.files}
        store.pop(call.slices)  # With what was read here only to be sent.
        slices, entries = await self._thread.call(self._make_last, call, pieces)
        store[call.slices].update({(0, file): data for file, data in slices.items()})
        return entries

    def _make_last(
        self, call: calls.KeepSlices, pieces: Mapping[int, list[Bytes]]
    ) -> tuple[dict[int, Bytes], dict[int, bytes]]:
        slices = {file: joined(each) for file, each in pieces.items()}
        entries = {file: manifest.describe([data]) for file, data in slices.items()}
        if call.on_disk:
            self._opened.write_wave(call.slices.major, list(slices.values()))
            return slices, entries
        # Read-only, so that a map which changes its data gets a copy.
        held = {file: read_only(self._node.spool.hold(data)) for file, data in slices.items()}
        return held, entries

    async def _load(self, call: calls.LoadSlices) -> list[int]:
        entries = manifest.entries(call.entries).tolist()
        read = await self._thread.call(self._opened.read_wave, call.target.major, entries)
        slices = dict(zip(call.files, read, strict=True))
        target = self._node.store[call.target]
        target.update({(0, file): data for file, data in slices.items() if data is not None})
        return [file for file, data in slices.items() if data is None]
