"""Which workers to give up. There is no I/O and no clock here."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Generic, TypeVar

W = TypeVar("W", bound=Hashable)
NodePair = tuple[int, int]  # A sender, and the peer that it cannot reach.


class Silence(Generic[W]):
    """Finds workers that send nothing for `limit` seconds.

    Time is counted in ticks, so that a coordinator that was itself stopped blames nobody.
    """

    def __init__(self, limit: float, tick: float) -> None:
        self._limit, self._tick = limit, tick
        self._heard: dict[W, int] = {}
        self._quiet = Counter[W]()

    def tick(self, heard: Mapping[W, int]) -> list[W]:
        """`heard` changes whenever a worker sends anything. Returns those past the limit."""
        for worker, count in heard.items():
            is_quiet = count == self._heard.get(worker)
            self._quiet[worker] = self._quiet[worker] + 1 if is_quiet else 0
        self._heard = dict(heard)
        return [worker for worker in heard if self._quiet[worker] * self._tick >= self._limit]


def blame(
    broken: Collection[NodePair], lost: Collection[int], coordinator: int
) -> Iterator[tuple[int, NodePair]]:
    """The workers to give up so that no broken link is left, each with a link as the reason.

    Whoever is party to the most broken links goes first. Of equals, that is the unreachable peer.
    """
    gone = set(lost)
    while links := [link for link in broken if gone.isdisjoint(link)]:
        parties = Counter(node for link in links for node in reversed(link))
        del parties[coordinator]
        worker = max(parties, key=parties.__getitem__)
        gone.add(worker)
        yield worker, next(link for link in links if worker in link)
