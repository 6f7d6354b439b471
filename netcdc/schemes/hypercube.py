"""`hypercube`: the scheme of Woolsey, Chen and Ji, the paper's [19]."""

import random
from collections.abc import Iterator
from functools import cache
from itertools import chain, combinations, count, product
from math import comb

from netcdc.designs.masks import mask
from netcdc.errors import NoSuchScheme
from netcdc.plans.plan import Term, Transmission
from netcdc.plans.sizes import Limit
from netcdc.plans.systems import compile_systems
from netcdc.schemes.drafts import Bundle, Draft, Placement
from netcdc.schemes.lattice import axes
from netcdc.schemes.mds import Symbol
from netcdc.schemes.subsets import pair_xors


def hypercube(workers: int, r: int, s: int, limit: Limit) -> Draft:
    lattice = axes("hypercube", workers, r)
    if s != r:
        raise NoSuchScheme(f"The scheme hypercube needs s = r. Nearest: --reducers {r}.")
    limit.check(ivs=(workers // r) ** (2 * r))
    sent = comb(workers // r, 2) ** r * r * 2**r
    terms = sent * 2 ** (r - 1) * (2 * r - 1)
    # Every box is one dense system for each of its workers, whose solution costs its size cubed.
    limit.check(transmissions=sent, terms=terms, work=terms * (2 * r - 1))
    points = [mask(point) for point in product(*lattice)]
    placement = Placement(workers, points, points)
    return Draft(placement, chain(pair_xors(placement), _boxes(lattice, points)), limit)


def _boxes(lattice: list[range], points: list[int]) -> Iterator[Bundle]:
    """Two points that share no worker are opposite corners of one box of 2r workers."""
    number = {point: index for index, point in enumerate(points)}
    for box in product(*(combinations(axis, 2) for axis in lattice)):
        corners = [number[mask(corner)] for corner in product(*box)]
        workers = list(chain(*box))
        for sender, sums in zip(workers, _model_box(len(lattice)), strict=True):
            symbols = [
                tuple([Term(corners[q], corners[n], *rest) for q, n, *rest in terms])
                for terms in sums
            ]
            yield Bundle(sender, mask(workers) ^ 1 << sender, symbols)


@cache
def _model_box(r: int) -> list[list[Symbol]]:
    """Each worker's sums in a box with corners 0 to 2^r − 1, drawn until every worker decodes."""
    parts, corners = 2 * r - 1, list(product((0, 1), repeat=r))
    held = [
        [n for n, corner in enumerate(corners) if corner[axis] == side]
        for axis in range(r)
        for side in (0, 1)
    ]

    def draw(files: list[int], choices: random.Random) -> Symbol:
        return tuple(
            Term(len(corners) - 1 - n, n, part, parts, 1 + int(255 * choices.random()))
            for n in files
            for part in range(parts)
        )

    def decodes(sums: list[list[Symbol]], files: list[int]) -> bool:
        heard = [Transmission(0, (), terms) for terms in chain(*sums)]
        solved = sum(len(system.outputs) for system in compile_systems(heard, files, files))
        return solved == len(files) * parts

    draws = (
        [[draw(files, choices) for _ in files] for files in held]
        for choices in map(random.Random, count())
    )
    return next(sums for sums in draws if all(decodes(sums, files) for files in held))
