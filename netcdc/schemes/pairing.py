"""XORs of two parts, for one reducer a function on a placement that is given.

A worker that lacks file a cuts its IV of a into one part for each file b that it holds. Any holder
of both a and b XORs that part with one of b, which a holder of a needs. So where every two files
share a holder, and all have r holders, half of the uncoded bytes are sent.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, zip_longest

from netcdc.designs.masks import members
from netcdc.errors import NoSuchScheme
from netcdc.plans.plan import Term
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement, Senders


def paired(workers: int, files: Sequence[int], limit: Limit) -> Draft:
    """Worker k reduces function k."""
    limit.check(ivs=len(files) * workers)
    # By worker: for each file that it holds, the part of its IVs that goes with that file.
    part_for: list[dict[int, int]] = [{} for _ in range(workers)]
    for file, holders in enumerate(files):
        for worker in members(holders):
            part_for[worker][file] = len(part_for[worker])
    if len(set(map(len, part_for))) > 1:
        raise NoSuchScheme("Pairing needs the same number of files on every worker.")
    placement = Placement(workers, files, [1 << worker for worker in range(workers)])
    return Draft(placement, _deliver(files, part_for), limit)


def _deliver(files: Sequence[int], part_for: list[dict[int, int]]) -> Iterator[Bundle]:
    senders, parts = Senders(len(part_for)), len(part_for[0])

    def needed(lacked: int, held: int) -> list[Term]:
        needers = members(files[held] & ~files[lacked])
        return [Term(worker, lacked, part_for[worker][held], parts) for worker in needers]

    def alone(term: Term) -> Bundle:
        return Bundle(senders.pick(files[term.file]), 1 << term.function, [(term,)])

    for a, b in combinations(range(len(files)), 2):
        hold_both = files[a] & files[b]
        for one, other in zip_longest(needed(a, b), needed(b, a)):
            if one and other and hold_both:
                receivers = 1 << one.function | 1 << other.function
                yield Bundle(senders.pick(hold_both), receivers, [(one, other)])
            else:
                yield from map(alone, filter(None, (one, other)))
