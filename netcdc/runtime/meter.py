"""When each phase ran on one node, by its own clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Meter:
    def __init__(self) -> None:
        # By phase: when it first began, when it last ended, and for how long it was busy.
        self.spans: dict[str, tuple[float, float, float]] = {}
        self.padding = 0.0  # In the shuffle's sums, from the lengths of the terms that were added.

    def mark(self, phase: str, since: float | None = None) -> None:
        now = time.monotonic()
        since = since or now
        first, _, busy = self.spans.get(phase, (since, now, 0.0))
        self.spans[phase] = first, now, busy + now - since

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.mark(phase, began)
