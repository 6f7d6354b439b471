"""Leaves out of a sender's symbols as many as every one of its receivers already knows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import lcm

from netcdc.designs.masks import members
from netcdc.plans.plan import Term
from netcdc.schemes.drafts import Bundle, Placement
from netcdc.schemes.mds import MAX_SYMBOLS, needs_field


def pack_by_sender(placement: Placement, singles: Iterable[Bundle]) -> Iterator[Bundle]:
    """Merge bundles of one symbol each, wherever that saves a transmission."""
    alike: dict[tuple[int, int], list[Bundle]] = {}
    for single in singles:
        alike.setdefault((single.sender, single.symbols[0][0].parts), []).append(single)
    for together in alike.values():
        yield from _pack(placement, together)


def _pack(placement: Placement, singles: list[Bundle]) -> Iterator[Bundle]:
    symbols = [single.symbols[0] for single in singles]
    knowers = [placement.knowers(symbol) for symbol in symbols]
    receivers = know_some = 0
    for single, workers in zip(singles, knowers, strict=True):
        receivers |= single.receivers
        know_some |= workers
    if receivers & ~know_some:
        yield from singles
        return
    counts = Counter(worker for workers in knowers for worker in members(workers & receivers))
    known = min(counts.values())
    if len(symbols) > MAX_SYMBOLS and needs_field(len(symbols), known):
        for half in (singles[::2], singles[1::2]):
            yield from _pack(placement, half)
    else:
        yield Bundle(singles[0].sender, receivers, symbols, known)


def sharers(placement: Placement, function: int) -> dict[int, tuple[int, ...]]:
    """For each file that only some of a function's reducers hold, those reducers."""
    reducers = placement.functions[function]
    return {
        file: members(holders & reducers)
        for file, holders in enumerate(placement.files)
        if holders & reducers and reducers & ~holders
    }


def among_reducers(placement: Placement, function: int) -> Iterator[Bundle]:
    """A function's reducers share out the IVs that any of them holds, and each packs its share."""
    senders = sharers(placement, function)
    parts = lcm(*map(len, senders.values()))
    singles = (
        Bundle(able[part % len(able)], needers, [(Term(function, file, part, parts),)])
        for file, able in senders.items()
        for needers in [placement.needers(function, file)]
        for part in range(parts)
    )
    return pack_by_sender(placement, singles)
