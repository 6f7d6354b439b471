"""`li`: the scheme of Li, Maddah-Ali, Yu and Avestimehr, the paper's [4]."""

from collections.abc import Iterator
from itertools import combinations
from math import comb

from netcdc.designs.masks import mask
from netcdc.plans.plan import Term
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement


def li(workers: int, r: int, s: int, limit: Limit) -> Draft:
    limit.check(ivs=comb(workers, r) * comb(workers, s))
    sizes = range(max(r + 1, s), min(r + s, workers) + 1)
    sent = {n: comb(workers, n) * n * comb(r, n - s) * comb(n - 2, r - 1) for n in sizes}
    limit.check(
        transmissions=sum(sent.values()),
        terms=sum(count * (1 + _known(n, r)) for n, count in sent.items()),
    )
    files, functions = ([*map(mask, combinations(range(workers), n))] for n in (r, s))
    placement = Placement(workers, files, functions)
    return Draft(placement, _deliver(placement, r, s, sizes), limit)


def _known(size: int, r: int) -> int:
    return comb(size - 2, r - 2) if r > 1 else 0


def _deliver(placement: Placement, r: int, s: int, sizes: range) -> Iterator[Bundle]:
    """Each set S exchanges the IVs whose holders and reducers together make up S."""
    file_at = {holders: file for file, holders in enumerate(placement.files)}
    function_at = {reducers: function for function, reducers in enumerate(placement.functions)}
    for size in sizes:
        for group in combinations(range(placement.workers), size):
            everyone = mask(group)
            # A file has C(r, size − s) functions here, and each makes one exchange.
            exchanges: dict[tuple[int, int], list[tuple[Term]]] = {}
            for holders in combinations(group, r):
                file = file_at[mask(holders)]
                for turn, idle in enumerate(combinations(holders, size - s)):
                    function = function_at[everyone ^ mask(idle)]
                    for part, sender in enumerate(holders):
                        symbol = (Term(function, file, part, r),)
                        exchanges.setdefault((sender, turn), []).append(symbol)
            for (sender, _), symbols in sorted(exchanges.items()):
                yield Bundle(sender, everyone ^ 1 << sender, symbols, _known(size, r))
