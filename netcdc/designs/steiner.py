"""Steiner systems: t-designs with λ = 1."""

from itertools import combinations, product

from netcdc.designs.design import BlockList
from netcdc.designs.geometries import inversive
from netcdc.designs.masks import members

GOLAY_POLYNOMIAL = 0b110001110101


def triples(points: int) -> BlockList:
    """Bose's construction for 3 mod 6 points, Skolem's for 1 mod 6: three copies of Z_n."""
    n = points // 3

    def at(x: int, copy: int) -> int:
        return x + n * (copy % 3)

    def halve(total: int) -> int:
        return total // 2 + total % 2 * ((n + 1) // 2)

    blocks = [[at(x, copy) for copy in range(3)] for x in range(n if n % 2 else n // 2)]
    for copy in range(3):
        for x, y in combinations(range(n), 2):
            blocks.append([at(x, copy), at(y, copy), at(halve((x + y) % n), copy + 1)])
        if n % 2 == 0:
            blocks += [[points - 1, at(x + n // 2, copy), at(x, copy + 1)] for x in range(n // 2)]
    return blocks


def quadruples(points: int) -> BlockList:
    """The systems on 4 and 10 points, and their doublings."""
    if points == 4:
        return [range(4)]
    if points == 10:
        return inversive(3)
    half = points // 2
    lifts = [sides for sides in product((0, half), repeat=4) if sides.count(0) % 2 == 0]
    lifted = [
        [x + side for x, side in zip(block, sides, strict=True)]
        for block in quadruples(half)
        for sides in lifts
    ]
    return [*lifted, *([x, y, x + half, y + half] for x, y in combinations(range(half), 2))]


def witt(points: int) -> BlockList:
    """From the extended Golay code: its octads, their hexads in a dodecad, and derived designs."""
    words = [0]
    for shift in range(12):
        generator = GOLAY_POLYNOMIAL << shift | 1 << 23
        words += [word ^ generator for word in words]
    blocks, size = [members(word) for word in words if word.bit_count() == 8], 24
    if points <= 12:
        dodecad = members(next(word for word in words if word.bit_count() == 12))
        inside = [tuple(dodecad.index(x) for x in block if x in dodecad) for block in blocks]
        blocks, size = [block for block in inside if len(block) == 6], 12
    for last in range(size - 1, points - 1, -1):
        blocks = [block[:-1] for block in blocks if block[-1] == last]
    return sorted(blocks)
