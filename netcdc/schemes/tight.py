"""`design-tight`: the placement of `design`, and never more bytes.

Where two points share a block, each sender packs the paper's XORs. Where they share none, the
paper sends v[a,b] and v[b,a] uncoded; but a worker that needs one of them holds the other, so a
chain of XORs through both delivers the IVs in between for less.
"""

from collections.abc import Iterator
from itertools import chain, combinations

from netcdc.designs.design import Design
from netcdc.designs.masks import mask, members
from netcdc.plans.plan import Term
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Bundle, Draft, Placement, Senders
from netcdc.schemes.packing import pack_by_sender
from netcdc.schemes.subsets import pair_xors

Pair = tuple[int, int]  # Two points that share no block.
Couple = tuple[Pair, Pair]  # (a, b) and (c, d), where a meets c, c meets b, and b meets d.


def tight(design: Design, limit: Limit) -> Draft:
    placement = Placement.of_design(design)
    # Packing holds all the XORs at once, so their number is checked first.
    limit.check(terms=sum(len(block) * (len(block) - 1) for block in design.blocks))
    coded = pack_by_sender(placement, pair_xors(placement))
    return Draft(placement, chain(coded, _Chains(placement).deliver()), limit)


class _Chains:
    def __init__(self, placement: Placement) -> None:
        self.holders = holders = placement.files
        self.everyone = (1 << placement.workers) - 1
        self.senders = Senders(placement.workers)
        self.meets = [mask(y for y, other in enumerate(holders) if own & other) for own in holders]
        # For each point, the points that it does not meet and whose IVs are still to be sent.
        self.open = [(1 << len(holders)) - 1 & ~met for met in self.meets]

    def deliver(self) -> Iterator[Bundle]:
        yield from self._thirds()
        couples: dict[Pair, Couple] = {}
        single = []
        for pair in self._open_pairs():
            self._close(pair)
            if couple := self._find_couple(pair):
                self._close(couple[1])
                couples[pair] = couple
            else:
                single.append(pair)
        for pair in single:
            yield from self._triangle(pair, couples) or self._uncoded(pair)
        for couple in couples.values():
            yield from self._chain(couple)

    def _open_pairs(self) -> Iterator[Pair]:
        for a in range(len(self.open)):
            yield from ((a, b) for b in members(self.open[a]) if b > a and self.open[a] >> b & 1)

    def _close(self, pair: Pair) -> None:
        a, b = pair
        self.open[a] &= ~(1 << b)
        self.open[b] &= ~(1 << a)

    def _find_couple(self, pair: Pair) -> Couple | None:
        for a, b in (pair, pair[::-1]):
            for c in members(self.meets[a] & self.meets[b]):
                if ends := self.open[c] & self.meets[b]:
                    return (a, b), (c, ends.bit_length() - 1)
        return None

    def _all_meet(self, one: Pair, other: Pair) -> bool:
        return not mask(other) & ~(self.meets[one[0]] & self.meets[one[1]])

    def _link(self, one: Term, other: Term, listeners: int) -> Bundle:
        common = self.holders[one.file] & self.holders[other.file]
        return Bundle(self.senders.pick(common), listeners & ~common, [(one, other)])

    def _chain(self, couple: Couple, cuts: Pair = (0, 0), parts: int = 1) -> list[Bundle]:
        """Three XORs deliver four symbols."""
        (a, b), (c, d) = couple
        ba, ab = Term(b, a, cuts[0], parts), Term(a, b, cuts[0], parts)
        dc, cd = Term(d, c, cuts[1], parts), Term(c, d, cuts[1], parts)
        first, second = self.holders[a] | self.holders[b], self.holders[c] | self.holders[d]
        return [
            self._link(ba, dc, first),
            self._link(dc, ab, first | second),
            self._link(ab, cd, second),
        ]

    def _triangle(self, pair: Pair, couples: dict[Pair, Couple]) -> list[Bundle]:
        """A pair left over joins a couple, and each of the three chains one half with the next."""
        near = self.meets[pair[0]] & self.meets[pair[1]]
        for key in combinations(members(near), 2):
            if key in couples and self._all_meet(pair, couples[key][1]):
                one, other = couples.pop(key)
                ring = ((one, other), (other, pair), (pair, one))
                return [link for couple in ring for link in self._chain(couple, (0, 1), 2)]
        return []

    def _thirds(self) -> Iterator[Bundle]:
        """If every worker holds a or b, two XORs carry v[b,a], v[a,b] and a guest to them all."""
        holders = self.holders
        ring = [(a, b) for a, b in self._open_pairs() if holders[a] | holders[b] == self.everyone]
        neighbours = list(zip(ring, ring[1:] + ring[:1], strict=True))
        if not all(self._all_meet(*couple) for couple in neighbours):
            return
        for (a, b), (c, d) in neighbours:
            self._close((a, b))
            for third, guest in enumerate((Term(c, d, 2, 3), Term(d, c, 2, 3))):
                for host in (Term(b, a, third, 3), Term(a, b, third, 3)):
                    yield self._link(host, guest, self.everyone)

    def _uncoded(self, pair: Pair) -> list[Bundle]:
        return [
            Bundle(self.senders.pick(self.holders[file]), self.holders[to], [(Term(to, file),)])
            for to, file in (pair, pair[::-1])
        ]
