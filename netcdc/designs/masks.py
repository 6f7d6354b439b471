"""Small sets of indices as the bits of an int, which makes set algebra one operation."""

from collections.abc import Iterable


def mask(indices: Iterable[int]) -> int:
    bits = 0
    for index in indices:
        bits |= 1 << index
    return bits


def members(bits: int) -> tuple[int, ...]:
    found = []
    while bits:
        found.append(top := bits.bit_length() - 1)
        bits ^= 1 << top
    return tuple(reversed(found))


def transpose(sets: Iterable[Iterable[int]], size: int) -> list[int]:
    """For each index below `size`, the mask of the sets that contain it."""
    containing = [0] * size
    for position, indices in enumerate(sets):
        for index in indices:
            containing[index] |= 1 << position
    return containing
