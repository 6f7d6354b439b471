"""An operation's books: what every node counted at its sockets, beside what the plan asked."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from netcdc.control.exchanges import Snapshot
from netcdc.exchange.manifest import Manifest
from netcdc.exchange.meter import Span
from netcdc.plans.plan import Plan
from netcdc.transport.tally import CODED, PLACEMENT, SHUFFLE, Tally, total

Snapshots = Mapping[int, Snapshot]  # Each node's latest.


def tally_of(snapshots: Iterable[Snapshot]) -> Tally:
    tally = Tally()
    for snapshot in snapshots:
        for _, account, kind, count in snapshot.counts:
            tally[account, kind] += count
    return tally


def joined(spans: Iterable[Span | None]) -> Span | None:
    if not (found := [span for span in spans if span]):
        return None
    firsts, lasts, busy = zip(*found, strict=True)
    return Span(min(firsts), max(lasts), sum(busy))


@dataclass
class RoundBook:
    name: str
    number: int  # Among the rounds of all attempts.
    began: float
    intermediate: int = 0
    coded: int = 0
    padding: float = 0.0
    placement: int = 0  # Wire bytes that brought this round's input to its holders.
    seconds: float = 0.0
    spans: dict[int, dict[str, Span]] = field(default_factory=dict)  # By worker and phase.

    def span(self, *phases: str) -> Span | None:
        return joined(each[p] for each in self.spans.values() for p in phases if p in each)


class Discrepancy(NamedTuple):
    worker: int
    sent: int
    planned: int


class Ledger:
    """It does no I/O. Every byte in it was counted by a node, and comes in a Snapshot.

    Only `expected` follows from the plan, and serves only to check those counts. After `abandon`
    it no longer grows, since a later attempt is all repair.
    """

    def __init__(self, plan: Plan) -> None:
        self.rounds: list[RoundBook] = []
        self.abandoned: list[RoundBook] = []  # Of attempts that lost too many workers.
        self.placement_seconds = self.output_seconds = 0.0
        self.restarted = False
        self.restored_slices = 0  # Replicas of a kept dataset that were damaged or missing.
        self.ready_at: float | None = None
        # The bytes that each transmission should have had, from the lengths that holders reported.
        self.expected = np.zeros(len(plan.transmissions), np.int64)
        self._plan = plan
        terms = [term[:4] for transmission in plan.transmissions for term in transmission.terms]
        self._terms = np.array(terms, np.int64).reshape(-1, 4).T
        self._firsts = np.cumsum([0] + [len(t.terms) for t in plan.transmissions])[:-1]
        self._booked = RoundBook("", -1, 0.0)  # The totals at the end of the last round.
        self._placing, self._placing_since = 0, 0.0

    def ready(self) -> None:
        """The workers are ready for input."""
        self.ready_at = self.ready_at or time.monotonic()

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Time during which any input is on its way to its holders."""
        if not self._placing:
            self._placing_since = time.monotonic()
        self._placing += 1
        try:
            yield
        finally:
            self._placing -= 1
            if not self._placing:
                self.placement_seconds += time.monotonic() - self._placing_since

    def begin_round(self, name: str) -> int:
        number = len(self.abandoned) + len(self.rounds)
        self.rounds.append(RoundBook(name, number, time.monotonic()))
        return number

    def expect(self, described: Manifest) -> None:
        """Book the IVs of one exchange."""
        self.rounds[-1].intermediate += int(described["length"].sum())
        if len(self.expected) and not self.restarted:
            function, file, part, parts = self._terms
            whole = described["length"][function, file]
            step = -(-whole // parts)
            lengths = np.clip(whole - part * step, 0, step)
            self.expected += np.maximum.reduceat(lengths, self._firsts)

    def end_round(self, snapshots: Snapshots, clock_offsets: Sequence[float]) -> None:
        book, before, tally = self.rounds[-1], self._booked, tally_of(snapshots.values())
        self._booked = RoundBook(
            "",
            book.number,
            book.began,
            coded=tally[SHUFFLE, CODED],
            padding=sum(snapshot.padding for snapshot in snapshots.values()),
            placement=total(tally, PLACEMENT),
        )
        if not self.restarted:  # Coded bytes since the last round would be the abandoned one's.
            book.coded = self._booked.coded - before.coded
            book.padding = self._booked.padding - before.padding
        book.placement = self._booked.placement - before.placement
        book.seconds = time.monotonic() - book.began
        self._book_spans(snapshots, clock_offsets)

    def abandon(self, snapshots: Snapshots, clock_offsets: Sequence[float]) -> None:
        if self.rounds:
            self._book_spans(snapshots, clock_offsets)
        self.restarted = True
        self.abandoned += self.rounds
        self.rounds = []

    def discrepancy(self, snapshots: Snapshots, alive: Sequence[int]) -> Discrepancy | None:
        """A worker that did not send what the plan asks. After a loss, some of it is not needed."""
        senders = [transmission.sender for transmission in self._plan.transmissions]
        planned = np.zeros(self._plan.workers, np.int64)
        np.add.at(planned, np.array(senders, np.intp), self.expected)
        is_whole = len(alive) == self._plan.workers
        for worker in alive:
            sent = tally_of([snapshots[worker]])[SHUFFLE, CODED]
            if sent > planned[worker] or (sent < planned[worker] and is_whole):
                return Discrepancy(worker, sent, int(planned[worker]))
        return None

    def _book_spans(self, snapshots: Snapshots, clock_offsets: Sequence[float]) -> None:
        book = self.rounds[-1]
        for worker, offset in enumerate(clock_offsets):
            if worker in snapshots and snapshots[worker].round == book.number:
                book.spans[worker] = {
                    phase: Span(first - offset, last - offset, busy)
                    for phase, (first, last, busy) in snapshots[worker].spans.items()
                }
