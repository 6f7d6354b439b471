"""The swapped variants of Remark 7: files are the (t−1)-subsets, and functions are the points.

The paper gives no delivery for them. Each function gets the cheaper of two that decode.
"""

from collections.abc import Iterator
from math import lcm

from netcdc.designs.design import Design
from netcdc.designs.masks import members, transpose
from netcdc.plans.plan import Term
from netcdc.plans.sizes import LARGEST, Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement, Senders, bundle_size
from netcdc.schemes.packing import among_reducers, sharers
from netcdc.schemes.subsets import subsets_in_blocks

MAX_PARTS = 1024  # An irregular design can ask for more.


def swapped(design: Design, strength: int, limit: Limit) -> Draft:
    files = list(subsets_in_blocks(design, strength, limit).values())
    placement = Placement(len(design.blocks), files, design.holders)
    return Draft(placement, _deliver(placement), limit)


def _deliver(placement: Placement) -> Iterator[Bundle]:
    tree_senders, senders = Senders(placement.workers), Senders(placement.workers)
    files_of = transpose(map(members, placement.files), placement.workers)
    for function, reducers in enumerate(placement.functions):
        options = [list(_along_tree(placement, function, files_of, tree_senders))]
        if _can_pack(placement, function):
            outside = [
                Bundle(senders.pick(holders), reducers, [(Term(function, file),)])
                for file, holders in enumerate(placement.files)
                if not holders & reducers
            ]
            options.append([*among_reducers(placement, function), *outside])
        yield from min(options, key=bundle_size)


def _can_pack(placement: Placement, function: int) -> bool:
    """Packing takes a term or more for each part. Past its share of the limit, it is not tried."""
    senders = sharers(placement, function)
    parts = lcm(*map(len, senders.values()))
    return parts <= MAX_PARTS and parts * len(senders) * len(placement.functions) <= LARGEST.terms


def _along_tree(
    placement: Placement, function: int, files_of: list[int], senders: Senders
) -> Iterator[Bundle]:
    """XORs along a spanning tree of files that share a holder: one known IV unlocks the rest."""
    holders, reducers = placement.files, placement.functions[function]
    unreached = (1 << len(holders)) - 1
    while unreached:
        root = unreached.bit_length() - 1
        unreached ^= 1 << root
        tree, touched = [root], 0
        for parent in tree:  # Grows as the search goes.
            for worker in members(holders[parent] & ~touched):
                children = members(files_of[worker] & unreached)
                unreached &= ~files_of[worker]
                tree += children
                for child in children:
                    common = holders[parent] & holders[child]
                    if receivers := reducers & ~common:
                        symbol = (Term(function, parent), Term(function, child))
                        yield Bundle(senders.pick(common), receivers, [symbol])
            touched |= holders[parent]
        if outsiders := reducers & ~touched:
            yield Bundle(senders.pick(holders[root]), outsiders, [(Term(function, root),)])
