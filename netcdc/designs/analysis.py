"""Works out what kind of design a list of blocks is, from the definitions alone."""

from math import comb

from netcdc.designs.design import Design, Shape
from netcdc.designs.masks import mask, members

# A t-design is also a (t−1)-design, so stopping here understates t but is never wrong.
MAX_SUBSETS = 400_000


def find_groups(design: Design) -> list[tuple[int, ...]] | None:
    """The classes of points that share no block, if that relation splits the points at all."""
    holders = design.holders
    apart = [
        mask(y for y, other in enumerate(holders) if not own & other) | 1 << x
        for x, own in enumerate(holders)
    ]
    classes = set(apart)
    if sum(bits.bit_count() for bits in classes) != design.points:
        return None
    return sorted(map(members, classes))


def classify(design: Design) -> Shape | None:
    """The largest t for which this is a t-design or t-GDD, with its parameters."""
    groups = find_groups(design)
    sizes = {len(block) for block in design.blocks}
    if groups is None or len(sizes) > 1 or len(set(map(len, groups))) > 1:
        return None
    workers, block_size, group_size = len(design.blocks), sizes.pop(), len(groups[0])
    if block_size > 1 and len(set(design.blocks)) == workers == comb(design.points, block_size):
        return Shape(workers, design.points, block_size, block_size, 1)

    shape = None
    holders = [[design.holders[point] for point in group] for group in groups]
    # For each subset with at most one point a group: the next group to draw on, and its blocks.
    subsets = [(at + 1, bits) for at, group in enumerate(holders) for bits in group]
    for t in range(2, block_size + 1):
        if t > 2 and comb(len(groups), t) * group_size**t > MAX_SUBSETS:
            break
        subsets = [
            (at + 1, common & bits)
            for start, common in subsets
            for at in range(start, len(holders))
            for bits in holders[at]
        ]
        counts = {common.bit_count() for _, common in subsets}
        if len(counts) > 1:
            break
        shape = Shape(workers, design.points, block_size, t, counts.pop(), group_size)
    return shape


def describe(design: Design) -> str:
    if shape := classify(design):
        grouped = f", {shape.points // shape.group_size} groups of {shape.group_size}"
        return (
            f"a {shape} (t = {shape.strength}, λ = {shape.multiplicity}"
            f"{grouped * (shape.group_size > 1)})"
        )
    holders = design.holders
    meetings = {(a & b).bit_count() for x, a in enumerate(holders) for b in holders[:x]} or {0}
    return (
        f"neither a t-design nor a GDD ({design.points} points, {len(design.blocks)} blocks of "
        f"{_span({len(block) for block in design.blocks})}, two points share {_span(meetings)})"
    )


def _span(values: set[int]) -> str:
    return " to ".join(map(str, sorted({min(values), max(values)})))
