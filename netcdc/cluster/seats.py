"""Which joined process becomes which worker."""

import random
from collections import Counter
from collections.abc import Sequence

from netcdc.designs.matching import match

_SWAPS = 20_000


def seat_by_holdings(holdings: Sequence[Sequence[int]], usual: Sequence[int]) -> list[int]:
    """For each worker, a process that has its data if one is left, as in `usual` where that fits.

    `holdings` lists, for each worker, the processes that have its data, with the best first.
    """
    matched = match(holdings)
    others = (process for process in usual if process not in matched)
    return [next(others) if process is None else process for process in matched]


def seat(
    wishes: Sequence[int | None], machines: Sequence[str], replica_sets: Sequence[Sequence[int]]
) -> list[int]:
    """For each worker, a process: the one that asked, or else so that replicas are kept apart."""
    seats: dict[int, int] = {}
    for process, wish in enumerate(wishes):
        if wish is not None and wish < len(wishes):
            seats.setdefault(wish, process)
    free = [worker for worker in range(len(wishes)) if worker not in seats]
    waiting = sorted(set(range(len(wishes))) - set(seats.values()), key=machines.__getitem__)
    seats.update(zip(free, waiting, strict=True))
    if 1 < len({machines[process] for process in waiting}) < len(waiting):
        _spread(seats, free, machines, replica_sets)
    return [seats[worker] for worker in range(len(wishes))]


def _spread(
    seats: dict[int, int],
    free: list[int],
    machines: Sequence[str],
    replica_sets: Sequence[Sequence[int]],
) -> None:
    sets = set(map(frozenset, replica_sets))
    sets_of = {worker: [each for each in sets if worker in each] for worker in free}

    def crowding(one: int, other: int) -> int:
        # Steep, so that all replicas on one machine is the first thing to go.
        counts = (Counter(machines[seats[w]] for w in s) for s in {*sets_of[one], *sets_of[other]})
        return sum(8**count - 8 * count for each in counts for count in each.values())

    generator = random.Random(0)
    for _ in range(_SWAPS // max(1, *map(len, sets_of.values()))):
        one, other = generator.sample(free, 2)
        if machines[seats[one]] != machines[seats[other]]:
            before = crowding(one, other)
            seats[one], seats[other] = seats[other], seats[one]
            if crowding(one, other) > before:
                seats[one], seats[other] = seats[other], seats[one]
