"""Exact figures of a plan, with equal-sized IVs. A load is bytes sent over the bytes of all IVs."""

from collections import Counter
from fractions import Fraction
from math import comb

from netcdc.designs.masks import mask
from netcdc.plans.plan import Plan


def load(plan: Plan) -> Fraction:
    """Each transmission counts once, however many workers receive it."""
    by_parts = Counter(sent.terms[0].parts for sent in plan.transmissions)
    return _per_iv(plan, [Fraction(count, parts) for parts, count in by_parts.items()])


def lower_bound(plan: Plan) -> Fraction:
    """The least load of any delivery on this placement: the mean of d / (p + d − 1)."""
    demand = _demand(plan).items()
    return _per_iv(plan, [Fraction(count * d, p + d - 1) for (p, d), count in demand if d])


def unicast_load(plan: Plan) -> Fraction:
    """The load on this placement if each IV went uncoded to each worker that needs it."""
    return _per_iv(plan, [Fraction(count * d) for (_, d), count in _demand(plan).items()])


def multicast_load(plan: Plan) -> Fraction:
    """The load on this placement if each needed IV were multicast once, uncoded."""
    return _per_iv(plan, [Fraction(count) for (_, d), count in _demand(plan).items() if d])


def replicas(plan: Plan) -> Fraction:
    """r: the mean number of workers that hold a file."""
    return Fraction(sum(map(len, plan.files)), len(plan.files))


def reducers(plan: Plan) -> Fraction:
    """s: the mean number of workers that reduce a function."""
    return Fraction(sum(map(len, plan.functions)), len(plan.functions))


def gain(plan: Plan) -> Fraction:
    """The multicast gain: the needed bytes delivered for each byte sent."""
    return unicast_load(plan) / load(plan) if plan.transmissions else Fraction(1)


def groups(plan: Plan) -> int:
    """The multicast groups needed: one for each distinct set of two or more receivers."""
    distinct = {tuple(sorted(sent.receivers)) for sent in plan.transmissions}
    return sum(len(receivers) > 1 for receivers in distinct)


def most_parts(plan: Plan) -> int:
    return max((sent.terms[0].parts for sent in plan.transmissions), default=1)


def field(plan: Plan) -> str:
    scales = any(term.coefficient != 1 for sent in plan.transmissions for term in sent.terms)
    return "GF(256)" if scales else "GF(2)"


def equation5(workers: int, r: int, s: int) -> Fraction:
    """The paper's equation (5): the load of Li et al., optimal for their placement."""
    return sum(
        (
            Fraction(comb(workers - r, workers - size) * comb(r, size - s), comb(workers, s))
            * Fraction(size - r, size - 1)
            for size in range(max(r + 1, s), min(r + s, workers) + 1)
        ),
        Fraction(0),
    )


def _demand(plan: Plan) -> Counter[tuple[int, int]]:
    """How many IVs have p holders and d workers that need them, by (p, d)."""
    reducing = Counter(map(mask, plan.functions)).items()
    demand: Counter[tuple[int, int]] = Counter()
    for holders, files in Counter(map(mask, plan.files)).items():
        lacking, count = ~holders, holders.bit_count()
        for workers, functions in reducing:
            demand[count, (workers & lacking).bit_count()] += files * functions
    return demand


def _per_iv(plan: Plan, amounts: list[Fraction]) -> Fraction:
    return sum(amounts, Fraction(0)) / (len(plan.files) * len(plan.functions))
