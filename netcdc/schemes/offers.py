"""The built-in schemes by name, and every way in which they fit K, r and s."""

from collections.abc import Callable, Iterator
from math import comb
from typing import NamedTuple

from netcdc.designs.catalogue import build_design, designs_for
from netcdc.designs.cyclic import cyclic_name
from netcdc.designs.design import Design, Shape
from netcdc.designs.spread import even_sizes
from netcdc.plans.sizes import Limit
from netcdc.schemes import greedy, hypercube, li, pda, subsets, swapped, symmetric, tight, uncoded
from netcdc.schemes.drafts import Draft, Placement

ON_PAIRS: dict[str, Callable[[Design, Limit], Draft]] = {
    "design": subsets.pairs,
    "design-tight": tight.tight,
    "symmetric": symmetric.symmetric,
}
ON_SUBSETS: dict[str, Callable[[Design, int, Limit], Draft]] = {
    "subsets": subsets.subsets,
    "subsets-swapped": swapped.swapped,
}
ON_SIZES: dict[str, Callable[[int, int, int, Limit], Draft]] = {
    "li": li.li,
    "hypercube": hypercube.hypercube,
    "pda": pda.pda,
    "greedy": greedy.greedy,
}
ON_PLACEMENTS: dict[str, Callable[[Placement, Limit], Draft]] = {
    "uncoded-multicast": uncoded.multicast,
    "uncoded-unicast": uncoded.unicast,
}
SCHEMES = (*ON_PAIRS, *ON_SUBSETS, *ON_SIZES, *ON_PLACEMENTS, "classic")

SPREAD_SHARES = range(2, 7)  # Files a worker. With more, a cyclic design does as well.


class Offer(NamedTuple):
    """A scheme with its parameters, not yet built."""

    scheme: str
    workers: int
    replicas: int
    reducers: int
    design: str | None = None
    strength: int = 2

    def draft(self, limit: Limit) -> Draft:
        if self.design is not None:
            return draft_on_design(self.scheme, build_design(self.design), self.strength, limit)
        if self.scheme == "classic":
            return uncoded.classic(self.workers, limit)
        return ON_SIZES[self.scheme](self.workers, self.replicas, self.reducers, limit)

    def __str__(self) -> str:
        on = f" on {self.design}" if self.design else ""
        strength = f" with t = {self.strength}" if self.scheme in ON_SUBSETS else ""
        return self.scheme + on + strength


def draft_on_design(scheme: str, design: Design, strength: int, limit: Limit) -> Draft:
    if scheme in ON_SUBSETS:
        return ON_SUBSETS[scheme](design, strength, limit)
    return ON_PAIRS[scheme](design, limit)


def catalogued(workers: int) -> Iterator[Offer]:
    """Every scheme on every catalogued design for these workers, whatever its r and s."""
    seen = set()
    for entry in designs_for(workers):
        shape, r = entry.shape, entry.shape.replicas
        if shape in seen:
            continue
        seen.add(shape)
        for scheme in ON_PAIRS:
            if scheme != "symmetric" or symmetric.is_symmetric(shape):
                yield Offer(scheme, workers, r, r, entry.name)
        for t in range(3, shape.strength + 1):
            s = _blocks_through(shape, t - 1)
            yield Offer("subsets", workers, r, s, entry.name, t)
            yield Offer("subsets-swapped", workers, s, r, entry.name, t)


def constructed(workers: int, r: int, s: int) -> Iterator[Offer]:
    """The offers that need no search. Of equals, the planner takes the earliest."""
    if r == s == 1:
        yield Offer("classic", workers, r, s)
    yield from (o for o in catalogued(workers) if (o.replicas, o.reducers) == (r, s))
    yield from (Offer(scheme, workers, r, s) for scheme in ("li", "hypercube", "pda"))


def searched(workers: int, r: int, s: int) -> Iterator[Offer]:
    """The offers that exist for any sizes, on placements found by search."""
    if r == s:
        for design in _searched_designs(workers, r):
            yield from (Offer(name, workers, r, s, design) for name in ("design", "design-tight"))
    yield Offer("greedy", workers, r, s)


def _searched_designs(workers: int, r: int) -> Iterator[str]:
    if r * r <= 4 * workers:  # A larger block only repeats its differences.
        yield cyclic_name(workers, r)
    even = list(even_sizes(workers, r))
    # With m files each, the workers can bring K·C(m,2) pairs of files together.
    meeting = [n for m in SPREAD_SHARES if comb(n := m * workers // r, 2) <= workers * comb(m, 2)]
    sizes = sorted({even[0], *(n for n in meeting if n in even)})
    yield from (f"spread:{workers},{n},{r}" for n in sizes)


def _blocks_through(shape: Shape, points: int) -> int:
    """The paper's equation (7), for GDDs too."""
    groups, rest = shape.points // shape.group_size, shape.strength - points
    ways = comb(groups - points, rest) * int(shape.group_size**rest)
    return shape.multiplicity * ways // comb(shape.block_size - points, rest)
