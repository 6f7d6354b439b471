"""The uncoded baselines, on any placement, and ordinary MapReduce."""

from collections.abc import Callable, Iterable

from netcdc.designs.masks import members
from netcdc.plans.plan import Term
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement, Senders


def multicast(placement: Placement, limit: Limit) -> Draft:
    """Each IV goes once to all the workers that need it."""
    return _send(placement, lambda needers: [needers] if needers else [], limit)


def unicast(placement: Placement, limit: Limit) -> Draft:
    """Each IV goes to each worker that needs it, alone."""
    return _send(placement, lambda needers: [1 << worker for worker in members(needers)], limit)


def classic(workers: int, limit: Limit) -> Draft:
    alone = [1 << worker for worker in range(workers)]
    return unicast(Placement(workers, alone, alone), limit)


def _send(placement: Placement, audiences: Callable[[int], Iterable[int]], limit: Limit) -> Draft:
    def bundles() -> Iterable[Bundle]:
        senders = Senders(placement.workers)
        for file, holders in enumerate(placement.files):
            sends = [
                (receivers, Term(function, file))
                for function in range(len(placement.functions))
                for receivers in audiences(placement.needers(function, file))
            ]
            # Holders take turns, so that a regular placement loads every uplink alike.
            turns = members(holders)
            in_turn = len(sends) - len(sends) % len(turns)
            for index, (receivers, term) in enumerate(sends):
                sender = turns[index % len(turns)] if index < in_turn else senders.pick(holders)
                yield Bundle(sender, receivers, [(term,)])

    return Draft(placement, bundles(), limit)
