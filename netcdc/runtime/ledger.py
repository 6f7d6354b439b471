"""The run's books: what every node counted at its sockets, beside what the plan asked of it."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from netcdc.errors import CheckError
from netcdc.plans.plan import Plan
from netcdc.runtime.crew import Crew
from netcdc.runtime.manifest import Manifest
from netcdc.transport.tally import CODED, PLACEMENT, SHUFFLE, Tally, total


class Span(NamedTuple):
    first: float
    last: float
    busy: float  # Less than last − first when the phase ran in pieces.


@dataclass
class Account:
    """One node's latest reading."""

    number: int = 0
    counts: Sequence[tuple[str, str, str, int]] = ()  # Transport, account, kind and bytes.
    padding: float = 0.0
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def tally(self) -> Tally:
        return _added([self])


def _added(accounts: Iterable[Account]) -> Tally:
    tally = Tally()
    for account in accounts:
        for _, name, kind, count in account.counts:
            tally[name, kind] += count
    return tally


@dataclass
class RoundBook:
    name: str
    intermediate: int = 0
    coded: int = 0
    padding: float = 0.0
    placement: int = 0  # Wire bytes that brought this round's input to its holders.
    seconds: float = 0.0
    spans: dict[int, dict[str, Span]] = field(default_factory=dict)  # By worker and phase.

    def span(self, *phases: str) -> Span | None:
        return joined(each[p] for each in self.spans.values() for p in phases if p in each)


def joined(spans: Iterable[Span | None]) -> Span | None:
    if not (found := [span for span in spans if span]):
        return None
    firsts, lasts, busy = zip(*found, strict=True)
    return Span(min(firsts), max(lasts), sum(busy))


class Ledger:
    def __init__(self, crew: Crew, plan: Plan) -> None:
        self.accounts = [Account() for _ in range(crew.coordinator + 1)]
        self.rounds: list[RoundBook] = []
        self.abandoned: list[RoundBook] = []  # Of attempts that lost too many workers.
        self.placement_seconds = self.output_seconds = 0.0
        self.restarted = False
        self.ready_at: float | None = None
        # The bytes that each transmission should have had, from the lengths that holders reported.
        self.expected = np.zeros(len(plan.transmissions), np.int64)
        self._crew, self._plan = crew, plan
        terms = [term[:4] for transmission in plan.transmissions for term in transmission.terms]
        self._terms = np.array(terms, np.int64).reshape(-1, 4).T
        self._firsts = np.cumsum([0] + [len(t.terms) for t in plan.transmissions])[:-1]
        self._booked = (0, 0.0, 0)
        self._placing, self._placing_since = 0, 0.0

    def started(self) -> None:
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

    def read(self, node: int, reading: Mapping[str, Any]) -> None:
        if reading["number"] < self.accounts[node].number:
            return  # Answers can be booked out of order.
        self.accounts[node] = Account(
            reading["number"], reading["counts"], reading["padding"], reading.get("facts", {})
        )
        if self.rounds and node != self._crew.coordinator:
            offset = self._crew.offsets[node]
            self.rounds[-1].spans[node] = {
                phase: Span(first - offset, last - offset, busy)
                for phase, (first, last, busy) in reading["spans"].items()
            }

    def begin_round(self, name: str) -> None:
        self.rounds.append(RoundBook(name))

    def expect(self, described: Manifest) -> None:
        """Book one wave's IVs."""
        self.rounds[-1].intermediate += int(described["length"].sum())
        if len(self.expected) and not self.restarted:
            function, file, part, parts = self._terms
            whole = described["length"][function, file]
            step = -(-whole // parts)
            self.expected += np.maximum.reduceat(
                np.clip(whole - part * step, 0, step), self._firsts
            )

    def end_round(self, seconds: float) -> None:
        self.read(self._crew.coordinator, self._crew.own.reading())
        tally, book = self.tally, self.rounds[-1]
        booked = tally[SHUFFLE, CODED], self.padding, total(tally, PLACEMENT)
        book.coded, book.padding = booked[0] - self._booked[0], booked[1] - self._booked[1]
        book.placement, book.seconds = booked[2] - self._booked[2], seconds
        self._booked = booked

    def abandon(self) -> None:
        self.restarted = True
        self.abandoned += self.rounds
        self.rounds = []

    @property
    def tally(self) -> Tally:
        return _added(self.accounts)

    @property
    def padding(self) -> float:
        return sum(account.padding for account in self.accounts)

    def check(self) -> None:
        """Each worker must have sent what the plan asks. After a loss, some of it is not needed."""
        senders = [transmission.sender for transmission in self._plan.transmissions]
        planned = np.zeros(self._plan.workers, np.int64)
        np.add.at(planned, np.array(senders, np.intp), self.expected)
        for worker in self._crew.alive():
            sent = self.accounts[worker].tally[SHUFFLE, CODED]
            if sent > planned[worker] or (sent < planned[worker] and not self._crew.lost):
                raise CheckError(
                    f"The sockets of {self._crew.name(worker)} sent {sent:,} bytes of payload and "
                    f"padding, but its share of the plan is {planned[worker]:,}."
                )
