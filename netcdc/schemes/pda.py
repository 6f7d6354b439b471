"""`pda`: the placement delivery array scheme of Jiang and Qu, the paper's [21]."""

from collections.abc import Iterator
from itertools import product
from math import gcd

from netcdc.designs.masks import mask, members, transpose
from netcdc.plans.plan import Term
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement
from netcdc.schemes.lattice import axes


def pda(workers: int, r: int, s: int, limit: Limit) -> Draft:
    lattice, length = axes("pda", workers, r), workers // r
    count, turns = workers // gcd(workers, s), s // gcd(workers, s)
    limit.check(ivs=length ** (r - 1) * count)
    sent = length ** (r - 1) * (length - 1) * r * turns
    limit.check(transmissions=sent, terms=sent * (r - 1))
    files = [mask(point) for point in product(*lattice) if sum(point) % length == 0]
    functions = [mask((run * s + step) % workers for step in range(s)) for run in range(count)]
    placement = Placement(workers, files, functions)
    return Draft(placement, _deliver(placement, lattice), limit)


def _deliver(placement: Placement, lattice: list[range]) -> Iterator[Bundle]:
    """At a point that is no file, each worker lacks the one file that the others share."""
    r, length = len(lattice), len(lattice[0])
    file_at = {holders: file for file, holders in enumerate(placement.files)}
    reduces = [*map(members, transpose(map(members, placement.functions), placement.workers))]
    for point in product(*lattice):
        if not (excess := sum(point) % length):
            continue
        everyone = mask(point)
        lacked = [
            file_at[everyone ^ 1 << worker | 1 << axis[(worker - excess) % length]]
            for worker, axis in zip(point, lattice, strict=True)
        ]
        for at, sender in enumerate(point):
            symbols = [
                tuple(
                    Term(functions[other], lacked[other], at - (at > other), r - 1)
                    for other in range(r)
                    if other != at
                )
                for functions in zip(*(reduces[worker] for worker in point), strict=True)
            ]
            yield Bundle(sender, everyone ^ 1 << sender, symbols)
