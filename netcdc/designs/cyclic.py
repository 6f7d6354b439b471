"""Cyclic designs, which exist for any number of workers, and the search for a good base block."""

import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate

from netcdc.designs.design import BlockList

# Enough to finish the search for up to 6 residues; larger blocks rely on the climb.
SEARCH_STEPS = 200_000
EXHAUSTIVE_SIZE = 6
RESTARTS = 8


def translates(modulus: int, *base: int) -> BlockList:
    return [[(residue + shift) % modulus for residue in base] for shift in range(modulus)]


class _Residues:
    """A set of residues, with its negatives and its differences, each as a mask."""

    def __init__(self, modulus: int, residues: Iterable[int]) -> None:
        self.modulus, self.residues = modulus, tuple(residues)
        self.own = self.negated = self.differences = 0
        for x in self.residues:
            # Both masks are kept twice over, so that a shift rotates them.
            self.own |= (1 << modulus | 1) << x
            self.negated |= (1 << modulus | 1) << (-x % modulus)
            self.differences = self._with(x)

    def _with(self, x: int) -> int:
        new = self.own >> x | self.negated >> (self.modulus - x)
        return self.differences | new & ((1 << self.modulus) - 2)

    def count_with(self, x: int) -> int:
        return self._with(x).bit_count()

    def best_addition(self) -> int:
        return max((x for x in range(self.modulus) if not self.own >> x & 1), key=self.count_with)


def differences(modulus: int, base: Sequence[int]) -> int:
    """d: how many distinct non-zero differences the block has."""
    return _Residues(modulus, base).differences.bit_count()


@cache
def best_base(modulus: int, size: int) -> tuple[int, ...]:
    """A block with as many differences as a bounded, repeatable search finds."""
    most = min(modulus - 1, size * (size - 1))
    best: Sequence[int] = range(size)
    for start in _starts(modulus, size):
        if differences(modulus, best) == most:
            break
        best = max(best, _climb(modulus, size, start), key=lambda b: differences(modulus, b))
    if size <= EXHAUSTIVE_SIZE:
        best = _search(modulus, best, most)
    return tuple(sorted(x - min(best) for x in best))


def cyclic_name(modulus: int, size: int) -> str:
    """The name of the design on the best base block."""
    return f"cyclic:{modulus}:{','.join(map(str, best_base(modulus, size)))}"


def _starts(modulus: int, size: int) -> Iterator[Iterable[int]]:
    # Wichmann's rulers measure every distance up to their length with very few marks.
    for a in reversed(range((size - 3) // 4 + 1)):
        b = size - 3 - 4 * a
        gaps = [1] * a + [a + 1] + [2 * a + 1] * a + [4 * a + 3] * b + [2 * a + 2] * (a + 1)
        yield {mark % modulus for mark in accumulate([0, *gaps, *[1] * a])}
    choices = random.Random(0)
    for _ in range(RESTARTS):
        yield choices.sample(range(modulus), min(size, 3))


def _climb(modulus: int, size: int, start: Iterable[int]) -> list[int]:
    """Fill the block greedily, then swap one residue at a time for as long as that helps."""
    block = sorted(start)
    while len(block) < size:
        block.append(_Residues(modulus, block).best_addition())
    before, now = -1, differences(modulus, block)
    while before < now < modulus - 1:
        for _ in range(size):
            block = [*block[1:], _Residues(modulus, block[1:]).best_addition()]
        before, now = now, differences(modulus, block)
    return block


def _search(modulus: int, best: Sequence[int], most: int) -> Sequence[int]:
    """Branch and bound over the blocks that start with 0 and with their smallest gap."""
    size, record, steps = len(best), differences(modulus, best), 0
    pending: list[tuple[int, ...]] = [(0, gap) for gap in range(modulus // size, 0, -1)]
    while pending and record < most and steps < SEARCH_STEPS:
        block = pending.pop()
        partial, gap, left = _Residues(modulus, block), block[1], size - len(block)
        to_come = size * (size - 1) - (len(block) + 1) * len(block)
        for x in range(block[-1] + gap, modulus - gap * left + 1):
            steps += 1
            if (count := partial.count_with(x)) + to_come <= record:
                continue
            if left == 1:
                best, record = (*block, x), count
            elif left > 1:
                pending.append((*block, x))
    return best
