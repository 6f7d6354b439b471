"""The paper's rule, which gives Theorems 1, 2 and 3 and is valid on any incidence structure.

Files are points, and functions are (t−1)-subsets. For a t-subset C, the blocks that contain it
share out the XOR of the IVs v[C−x, x]. Where no block does, the holders send those IVs uncoded.
"""

from collections.abc import Iterator
from itertools import chain, combinations
from math import comb

from netcdc.designs.design import Design
from netcdc.designs.masks import members
from netcdc.errors import NoSuchScheme
from netcdc.plans.plan import Term
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement

Subsets = dict[tuple[int, ...], int]  # The blocks that contain each subset of points.


def pairs(design: Design, limit: Limit) -> Draft:
    """Theorems 1 and 2: the rule with t = 2."""
    placement = Placement.of_design(design)
    return Draft(placement, _rule(placement, _singletons(placement)), limit)


def subsets(design: Design, strength: int, limit: Limit) -> Draft:
    """Theorem 3, and the first variant of Remark 7."""
    functions = subsets_in_blocks(design, strength, limit)
    placement = Placement(len(design.blocks), design.holders, list(functions.values()))
    return Draft(placement, _rule(placement, functions), limit)


def subsets_in_blocks(design: Design, strength: int, limit: Limit) -> Subsets:
    """The (t−1)-subsets that lie in some block, in order."""
    largest = max(map(len, design.blocks))
    if strength > max(largest, 2):
        raise NoSuchScheme(
            f"The blocks of {design.name} have at most {largest} points, so none holds a "
            f"{strength}-subset. Use --strength {max(largest, 2)} or less."
        )
    limit.check(ivs=comb(largest, strength - 1) * design.points)
    found: Subsets = {}
    for worker, block in enumerate(design.blocks):
        for subset in combinations(block, strength - 1):
            found[subset] = found.get(subset, 0) | 1 << worker
        limit.check(ivs=len(found) * design.points)
    return dict(sorted(found.items()))


def pair_xors(placement: Placement) -> Iterator[Bundle]:
    """The coded half of the rule with t = 2, where function x is reduced by the holders of x."""
    return _xors(placement, _singletons(placement))


def _singletons(placement: Placement) -> Subsets:
    return {(point,): holders for point, holders in enumerate(placement.files)}


def _rule(placement: Placement, functions: Subsets) -> Iterator[Bundle]:
    return chain(_xors(placement, functions), _uncoded(placement))


def _xors(placement: Placement, functions: Subsets) -> Iterator[Bundle]:
    number = {subset: function for function, subset in enumerate(functions)}
    holders, reducers = placement.files, placement.functions
    for subset, containing in functions.items():
        for last in range(subset[-1] + 1, len(holders)):
            if not (common := containing & holders[last]):
                continue
            whole, ivs, receivers = (*subset, last), [], 0
            for at in reversed(range(len(whole))):
                function, file = number[whole[:at] + whole[at + 1 :]], whole[at]
                if needers := reducers[function] & ~holders[file]:
                    ivs.append((function, file))
                    receivers |= needers
            parts = common.bit_count()
            for part, sender in enumerate(members(common) if ivs else ()):
                yield Bundle(sender, receivers, [tuple([Term(q, n, part, parts) for q, n in ivs])])


def _uncoded(placement: Placement) -> Iterator[Bundle]:
    for function, reducers in enumerate(placement.functions):
        for file, holders in enumerate(placement.files):
            if not reducers & holders:
                for part, sender in enumerate(members(holders)):
                    yield Bundle(
                        sender, reducers, [(Term(function, file, part, holders.bit_count()),)]
                    )
