"""Coded repair: one datagram, the XOR of several fragments, mends one loss at each receiver."""

from collections.abc import Iterable

import numpy as np

from netcdc.buffers import Bytes


def combine(lacking: Iterable[int]) -> list[int]:
    """Masks of fragments to XOR, given the mask that each receiver lacks.

    No receiver lacks two fragments of one mask, so each repair is of use on its own, whichever
    others are lost.
    """
    masks = list(lacking)
    losers: dict[int, int] = {}
    for receiver, mask in enumerate(masks):
        for index in indices(mask):
            losers[index] = losers.get(index, 0) | 1 << receiver
    repairs: list[list[int]] = []  # The fragments in each, and the receivers that it serves.
    for index in sorted(losers, key=lambda index: -losers[index].bit_count()):
        repair = next((repair for repair in repairs if not repair[1] & losers[index]), None)
        if repair is None:
            repairs.append(repair := [0, 0])
        repair[0] |= 1 << index
        repair[1] |= losers[index]
    return [fragments for fragments, _ in repairs]


def indices(mask: int) -> list[int]:
    return [index for index in range(mask.bit_length()) if mask >> index & 1]


def xor_rows(rows: Bytes, mask: int) -> Bytes:
    """The XOR of the masked rows, as a matrix of one row."""
    total: Bytes = np.bitwise_xor.reduce(rows[indices(mask)], keepdims=True)
    return total
