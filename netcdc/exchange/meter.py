"""When each phase of a round ran on one node, by its own clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Span(NamedTuple):
    first: float
    last: float
    busy: float  # Less than last − first when the phase ran in pieces.


class Meter:
    def __init__(self) -> None:
        self.round = -1  # The one that `spans` are of.
        self.spans: dict[str, Span] = {}
        self.padding = 0.0  # In the shuffle's sums, from the lengths of the terms that were added.

    def begin_round(self, number: int) -> None:
        self.round, self.spans = number, {}

    def mark(self, phase: str, since: float | None = None) -> None:
        now = time.monotonic()
        since = since or now
        first, _, busy = self.spans.get(phase, (since, now, 0.0))
        self.spans[phase] = Span(first, now, busy + now - since)

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.mark(phase, began)
