"""`greedy`: XORs of whole IVs on an even placement. It exists for every K, r and s."""

from collections.abc import Iterator, Sequence

from netcdc.designs.cyclic import best_base, translates
from netcdc.designs.masks import mask, members, transpose
from netcdc.designs.spread import even_sizes, spread
from netcdc.plans.plan import Term
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement, Senders

# Up to here, one file a worker is tried too: more files give more sums to choose from.
CYCLIC_WORKERS = 48


def greedy(workers: int, r: int, s: int, limit: Limit) -> Draft:
    choices = [_fewest(workers, r)]
    if workers <= CYCLIC_WORKERS:
        choices.append([*map(mask, translates(workers, *best_base(workers, r)))])
    drafts = [on_files(workers, files, s, limit) for files in choices]
    return min(drafts, key=lambda draft: draft.load)


def on_files(workers: int, files: Sequence[int], s: int, limit: Limit) -> Draft:
    placement = Placement(workers, files, _fewest(workers, s))
    return Draft(placement, _deliver(placement), limit)


def _fewest(workers: int, copies: int) -> list[int]:
    count = next(even_sizes(workers, copies))
    return transpose(spread(workers, count, copies), count)


def _deliver(placement: Placement) -> Iterator[Bundle]:
    """Grow each sum for as long as everyone who needs one of its terms holds all the others."""
    workers, holders, reducers = placement
    files_of = transpose(map(members, holders), workers)
    functions_of = transpose(map(members, reducers), workers)
    unsent = [mask(q for q, wanted in enumerate(reducers) if wanted & ~held) for held in holders]
    senders = Senders(workers)

    def next_term(files: int, common: int) -> Term | None:
        """An unsent IV of one of `files`, needed only by workers in `common`."""
        for file in sorted(members(files), key=lambda n: -(holders[n] & common).bit_count()):
            if not holders[file] & common:
                break
            functions = 0
            for worker in members(common & ~holders[file]):
                functions |= functions_of[worker]
            for function in members(functions & unsent[file]):
                if not reducers[function] & ~holders[file] & ~common:
                    return Term(function, file)
        return None

    for first in range(len(holders)):
        for function in members(unsent[first]):
            terms, receivers, common, files = [], 0, -1, -1
            term: Term | None = Term(function, first)
            while term:
                terms.append(term)
                unsent[term.file] ^= 1 << term.function
                needers = placement.needers(term.function, term.file)
                receivers |= needers
                common &= holders[term.file]
                for worker in members(needers):
                    if not (files := files & files_of[worker]):
                        break
                term = next_term(files, common)
            yield Bundle(senders.pick(common), receivers, [tuple(terms)])
