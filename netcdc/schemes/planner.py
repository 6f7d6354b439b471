"""The planner: the lowest load among the plans that are even and small enough to run fast.

Every offer is even by construction, so the planner weighs only load and size.
"""

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from functools import cache
from math import isqrt
from typing import NamedTuple

from netcdc.errors import NoSuchScheme, TooLarge
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Draft
from netcdc.schemes.offers import Offer, constructed, searched

TARGET_LOAD = Fraction(1, 2)  # Without --replicas, r is the smallest that reaches this.
# Each transmission and each multicast group costs time, whatever its size. A plan with more than
# this many, or than K², must save this share of the bytes to be worth it.
FEW_TRANSMISSIONS = 2000
WORTHWHILE_SAVING = 0.1
BUDGET_WORKERS = 160  # Beyond this many workers the budget stops growing, so planning stays quick.
# With a combiner, a file's IVs grow about as the square root of its size (Heaps' law), so all IVs
# together grow as the square root of N.
COMBINER_GROWTH = 0.5


class Candidate(NamedTuple):
    offer: Offer
    draft: Draft


class Goal(NamedTuple):
    combines: bool = False
    cascades: bool = False

    def cost(self, draft: Draft) -> float:
        """Shuffled bytes, up to a constant."""
        growth = COMBINER_GROWTH if self.combines else 0
        return float(draft.load * len(draft.placement.files) ** growth)


def budget(workers: int) -> Limit:
    """The largest plan that the planner considers. Even an uncoded shuffle has K² messages."""
    square = min(workers, BUDGET_WORKERS) ** 2
    return Limit(
        ivs=max(12_000, square),
        transmissions=max(6_000, square),
        terms=max(40_000, 3 * square),
        work=max(250_000, 40 * square),
    )


def draft_all(offers: Iterable[Offer], limit: Limit) -> list[Candidate]:
    """The offers that exist and fit the limit."""
    candidates = []
    for offer in offers:
        with suppress(NoSuchScheme):
            candidates.append(Candidate(offer, offer.draft(limit)))
    return candidates


def best(candidates: list[Candidate], goal: Goal) -> Candidate:
    def rank(candidate: Candidate) -> tuple[bool, float, int]:
        draft = candidate.draft
        workers, files, functions = draft.placement
        cost = goal.cost(draft)
        if draft.transmissions > max(FEW_TRANSMISSIONS, workers * workers):
            cost /= 1 - WORTHWHILE_SAVING
        return goal.cascades and list(files) != list(functions), cost, draft.transmissions

    return min(candidates, key=rank)


class Planner:
    def __init__(self, workers: int, reducers: int | None) -> None:
        """With `reducers` unset, s follows r."""
        self._workers, self._reducers = workers, reducers
        self._candidates = cache(self._draft)

    def candidates(self, r: int) -> list[Candidate]:
        if found := self._candidates(r, False) + self._candidates(r, True):
            return found
        raise TooLarge(
            f"Every plan for {self._workers} workers with r = {r} is past the planner's limit of "
            f"{budget(self._workers).ivs:,} IVs or transmissions. Use fewer workers or more "
            "replicas, or name a --design."
        )

    def default_replicas(self) -> int:
        """The smallest r at which the planner's plan has a load of 1/2 or less."""
        if self._workers > BUDGET_WORKERS:  # The good placements would all be past the budget.
            raise TooLarge(
                f"The planner chooses r for up to {BUDGET_WORKERS} workers. Give --replicas, or "
                f"a --design from 'netcdc designs --workers {self._workers}'."
            )
        # Files start to meet in pairs at r = √K, so the answer is usually just above that.
        workers, start = self._workers, isqrt(self._workers)
        near = range(start, min(start + 4, workers) + 1)
        r = next(filter(self._reaches_target, near), None) or bisect_left(
            range(workers), True, near.stop, key=self._reaches_target
        )
        while r > 1 and self._reaches_target(r - 1):
            r -= 1
        # A design can reach the target well before the searched placements do.
        lower = (low for low in range(1, r) if self._reaches(self._candidates(low, False)))
        return next(filter(self._reaches_target, lower), r)

    def _reaches_target(self, r: int) -> bool:
        return self._reaches(self._candidates(r, False) + self._candidates(r, True))

    def _reaches(self, candidates: list[Candidate]) -> bool:
        return bool(candidates) and best(candidates, Goal()).draft.load <= TARGET_LOAD

    def _draft(self, r: int, by_search: bool) -> list[Candidate]:
        offers = (searched if by_search else constructed)(self._workers, r, self._reducers or r)
        return draft_all(offers, budget(self._workers))
