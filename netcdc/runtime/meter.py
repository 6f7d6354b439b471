"""When each phase ran on one node, by its own clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Span(NamedTuple):
    first: float
    last: float
    busy: float  # Less than last − first when the phase ran in pieces.

    def joined(self, other: "Span") -> "Span":
        first, last = min(self.first, other.first), max(self.last, other.last)
        return Span(first, last, self.busy + other.busy)


class Meter:
    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}
        self.padding = 0.0  # In the shuffle's sums, from the lengths of the terms that were added.

    def mark(self, phase: str, since: float | None = None) -> None:
        now = time.monotonic()
        span = Span(since or now, now, now - (since or now))
        self.spans[phase] = self.spans[phase].joined(span) if phase in self.spans else span

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.mark(phase, began)
