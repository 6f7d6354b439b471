"""Keys that are equal in Python must meet, though their encodings differ, as for 1, 1.0 and True.

A *plain* key is a str, an int, bytes, None, or a tuple of str, int and None. Two of those are equal
only if they are the same, so they are their own frozen form. Any other key is frozen as an
extension, and joins its equals only at the reducer.
"""

from collections.abc import Iterable, Sequence
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from msgpack import ExtType
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from netcdc.jobs.keyvalue import classes, codec

# Not bytes, or a tuple of a number and bytes could equal an extension.
_PLAIN_PARTS = frozenset({str, int, type(None)})
_PLAIN = _PLAIN_PARTS | {bytes}


def snapshot_key(key: Any) -> tuple[Any, int]:
    """The frozen key and its cost, as `codec.snapshot` gives for a value."""
    if type(key) is tuple:
        cost = codec.OBJECT_COST
        for part in key:
            if type(part) is str:
                cost += codec.OBJECT_COST + 3 * len(part)
            elif type(part) in _PLAIN_PARTS:
                cost += codec.NUMBER_COST
            else:
                break
        else:
            return key, cost
    frozen, cost = codec.snapshot(key)
    if type(frozen) in _PLAIN:  # Perhaps it was a numpy scalar.
        return frozen, cost
    if type(frozen) is tuple and _PLAIN_PARTS.issuperset(map(type, frozen)):
        return frozen, cost
    hash(key)  # Refuses a list, and the like.
    return codec.extension(codec.KEY, codec.pack(frozen)), cost + 2 * codec.OBJECT_COST


def thaw_key(frozen: Any) -> Any:
    return codec.decode(frozen.data) if type(frozen) is ExtType else frozen


def by_preference(frozen: Iterable[Any]) -> list[Any]:
    """Of equal keys, the first in this order stands for all, whichever worker saw which."""
    return sorted(frozen, key=lambda key: key.data if type(key) is ExtType else b"")


def hashes(frozen: Sequence[Any], seed: int = 0) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Two hashes of each key, for any process. Equal keys share the first, and not the second."""
    pack = codec.packer()
    digest = partial(xxh3_64_intdigest, seed=seed) if seed else xxh3_64_intdigest
    shared = own = np.fromiter(map(digest, map(pack, frozen)), np.uint64, len(frozen))
    if ExtType in set(map(type, frozen)):
        shared = own.copy()
        for index, key in enumerate(frozen):
            if type(key) is ExtType:
                shared[index] = digest(pack(codec.freeze(_least(thaw_key(key)))))
    return shared, own


def _least(key: Any) -> Any:
    """The one key that stands for all that equal it."""
    kind = type(key)
    if kind not in codec.ATOMS and kind not in (tuple, frozenset):
        base = classes.base_of(kind)
        if kind.__eq__ is not (base or Enum).__eq__:
            raise TypeError(
                f"A {kind.__name__} cannot be a key, since it has its own idea of what is equal. "
                "Use a str, a number or a tuple that says it."
            )
        if base is None:
            return key
        key = classes.plain_value(key)
    if type(key) in (tuple, frozenset):
        return type(key)(map(_least, key))
    if key != key:
        raise ValueError("NaN cannot be a key, since it equals nothing. Use None instead.")
    return int(key) if type(key) is bool or (type(key) is float and key.is_integer()) else key
