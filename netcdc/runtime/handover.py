"""Between two rounds: the functions' blocks become the next round's slices."""

from collections.abc import Sequence
from typing import NamedTuple

from netcdc.plans.handover import handover, next_file
from netcdc.plans.plan import Plan
from netcdc.runtime import manifest, tasks
from netcdc.runtime.courier import Courier, Installed
from netcdc.runtime.ledger import Ledger
from netcdc.runtime.manifest import Manifest
from netcdc.runtime.shuffle import Wave
from netcdc.runtime.work import blocks_bundle, static_bundle
from netcdc.transport.tally import PLACEMENT

_BUNDLES_AT_ONCE = 3


class Piece(NamedTuple):
    """Where a reduce finds the IVs of one block."""

    partition: int
    wave: int
    file: int


class Handover:
    """Mostly a function's reducers hold its next file too, and then nothing `moves`."""

    def __init__(self, courier: Courier, ledger: Ledger, plan: Plan) -> None:
        self.moves = handover(plan)
        self._courier, self._ledger, self._plan = courier, ledger, plan
        self._route: Installed | None = None

    async def carry_out(
        self, round: int, blocks: Sequence[Manifest], static: Sequence[Manifest]
    ) -> tuple[list[Wave], list[Piece]]:
        """The next round's waves, and their pieces in order. The arguments are by function."""
        depth = max(map(len, blocks))
        if self.moves:
            route = self._route = self._route or await self._courier.install(self.moves, PLACEMENT)
            bundles = [(static_bundle(n), static, n) for n in range(max(map(len, static)))]
            bundles += [(blocks_bundle(round, index), blocks, index) for index in range(depth)]
            with self._ledger.placing():
                await tasks.in_window(
                    len(bundles), _BUNDLES_AT_ONCE, lambda n: self._move(route, *bundles[n])
                )
        files, waves, pieces = len(self._plan.files), list[Wave](), list[Piece]()
        for index in range(depth):
            for first in range(0, len(blocks), files):  # A wave has one slice of each file.
                layer = range(first, min(first + files, len(blocks)))
                if slices := {next_file(self._plan, q): q for q in layer if index < len(blocks[q])}:
                    pieces += [Piece(q, len(waves), file) for file, q in slices.items()]
                    waves.append(Wave(blocks_bundle(round, index), slices))
        return waves, sorted(pieces)

    async def _move(
        self, route: Installed, bundle: str, entries: Sequence[Manifest], index: int
    ) -> None:
        plan = self._plan
        described = manifest.blank(len(plan.functions), len(plan.files))
        for function, each in enumerate(entries):
            if index < len(each):
                described[function, next_file(plan, function)] = each[index]
        await self._courier.deliver(
            route, bundle, described, lambda part: plan.functions[part.function], lasting=True
        )
