"""What a built-in scheme returns: a plan in outline, with its load and size already exact.

The planner weighs many drafts and expands only one. Sets of workers are masks until then.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from netcdc.designs.design import Design
from netcdc.designs.masks import mask, members
from netcdc.plans.plan import Plan, Transmission
from netcdc.plans.sizes import Limit
from netcdc.schemes.mds import Symbol, combine


class Placement(NamedTuple):
    workers: int
    files: Sequence[int]
    functions: Sequence[int]

    @classmethod
    def of_design(cls, design: Design) -> "Placement":
        return cls(len(design.blocks), design.holders, design.holders)

    @classmethod
    def of_plan(cls, plan: Plan) -> "Placement":
        return cls(plan.workers, [*map(mask, plan.files)], [*map(mask, plan.functions)])

    def needers(self, function: int, file: int) -> int:
        return self.functions[function] & ~self.files[file]

    def knowers(self, symbol: Symbol) -> int:
        """The workers that hold every term."""
        common = -1
        for term in symbol:
            common &= self.files[term.file]
        return common


class Bundle(NamedTuple):
    """Symbols from one sender, of which every receiver already has `known` or more."""

    sender: int
    receivers: int
    symbols: Sequence[Symbol]
    known: int = 0


def bundle_size(bundles: Iterable[Bundle]) -> Fraction:
    """What the bundles send, in whole IVs."""
    by_parts: Counter[int] = Counter()
    for _, _, symbols, known in bundles:
        by_parts[symbols[0][0].parts] += len(symbols) - known
    return sum((Fraction(count, parts) for parts, count in by_parts.items()), Fraction(0))


class Draft:
    def __init__(self, placement: Placement, bundles: Iterable[Bundle], limit: Limit) -> None:
        """Raises TooLarge as soon as `bundles` pass the limit."""
        ivs = len(placement.files) * len(placement.functions)
        limit.check(ivs=ivs)
        self.placement = placement
        self.bundles = []
        transmissions = terms = work = 0
        for bundle in bundles:
            self.bundles.append(bundle)
            _, receivers, symbols, known = bundle
            transmissions += (rows := len(symbols) - known)
            terms += (added := rows * (1 + known) * len(symbols[0]))
            work += added * receivers.bit_count()
            if transmissions > limit.transmissions or terms > limit.terms or work > limit.work:
                limit.check(transmissions=transmissions, terms=terms, work=work)
        self.transmissions = transmissions
        self.load = bundle_size(self.bundles) / ivs

    def plan(self) -> Plan:
        workers_in = cache(members)
        workers, files, functions = self.placement
        transmissions = [
            Transmission(sender, workers_in(receivers), terms)
            for sender, receivers, symbols, known in self.bundles
            for terms in combine(symbols, known)
        ]
        return Plan(
            workers, (*map(members, files),), (*map(members, functions),), (*transmissions,)
        )


class Senders:
    """Where any of several workers could send, picks the one that has sent least."""

    def __init__(self, workers: int) -> None:
        self._sent = [0] * workers
        self._members = cache(members)

    def pick(self, able: int) -> int:
        sender = min(self._members(able), key=self._sent.__getitem__)
        self._sent[sender] += 1
        return sender
