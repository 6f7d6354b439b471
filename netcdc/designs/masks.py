"""Small sets of indices as the bits of an int, which makes set algebra one operation."""

from collections.abc import Iterable


def mask(indices: Iterable[int]) -> int:
    bits = 0
    for index in indices:
        bits |= 1 << int(index)  # A numpy integer would overflow at 64 workers.
    return bits


def members(bits: int) -> tuple[int, ...]:
    if bits.bit_count() > 1024:  # Clearing each bit would copy a long int each time.
        return tuple(at for at, digit in enumerate(reversed(f"{bits:b}")) if digit == "1")
    found = []
    while bits:
        found.append(top := bits.bit_length() - 1)
        bits ^= 1 << top
    return tuple(reversed(found))


def transpose(sets: Iterable[Iterable[int]], size: int) -> list[int]:
    """For each index below `size`, the mask of the sets that contain it."""
    sets = list(sets)
    # Setting a bit of an int copies it, which is quadratic over a million files.
    containing = [bytearray(len(sets) // 8 + 1) for _ in range(size)]
    for position, indices in enumerate(sets):
        byte, bit = position // 8, 1 << position % 8
        for index in indices:
            containing[index][byte] |= bit
    return [int.from_bytes(bits, "little") for bits in containing]
