"""Keys and values as msgpack, with the same bytes in every process.

msgpack alone would keep a dict's insertion order and tell 1 from 1.0. Decoding builds only plain
containers and arrays, so a peer's bytes can never run code.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from netcdc.jobs.arrays import pack_arrays, unpack_arrays

MAX_DEPTH = 100

# msgpack's own array stands for the tuple, which is the commoner and may be a key.
_LIST, _SET, _FROZENSET, _INTEGER, _ARRAY = range(5)
# Two of these are equal only if their encodings are.
_EXACT: frozenset[type] = frozenset({str, int, bytes, type(None)})
_ATOMS = _EXACT | {float, bool}


def _made_of(atoms: frozenset[type], values: Sequence[Any], depth: int = 0) -> bool:
    """Whether `values` are all atoms or tuples of them, found with no Python step for each."""
    others = set(map(type, values)) - atoms
    if others != {tuple} or depth == MAX_DEPTH:
        return not others
    inner = chain.from_iterable([value for value in values if type(value) is tuple])
    return _made_of(atoms, list(inner), depth + 1)


def _integer(value: object) -> msgpack.ExtType:
    """msgpack calls this for an integer beyond 64 bits."""
    assert isinstance(value, int)
    return msgpack.ExtType(_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def packer() -> Any:
    """A function that packs `plain` values. Each thread needs its own."""
    return msgpack.Packer(default=_integer, buf_size=1024).pack


def plain(values: Sequence[Any]) -> Sequence[Any]:
    """`values` in a form that msgpack packs one way only."""
    if _made_of(_ATOMS, values):
        return values
    pack = packer()
    return [_plain(value, pack, 0) for value in values]


def _plain(value: Any, pack: Any, depth: int) -> Any:
    if type(value) in _ATOMS or isinstance(value, str | bytes | int | float):
        return value
    if depth == MAX_DEPTH:
        raise ValueError(f"A value nests deeper than the limit of {MAX_DEPTH}, or holds itself.")
    if isinstance(value, dict):
        items = [_plain(item, pack, depth) for item in value.items()]
        return dict(sorted(items, key=lambda item: pack(item[0])))
    if isinstance(value, tuple | list | set | frozenset):
        members = [m if type(m) in _ATOMS else _plain(m, pack, depth + 1) for m in value]
        if isinstance(value, tuple):
            return tuple(members)
        if isinstance(value, list):
            return msgpack.ExtType(_LIST, pack(members))
        members.sort(key=pack)
        return msgpack.ExtType(_SET if isinstance(value, set) else _FROZENSET, pack(members))
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(_ARRAY, pack_arrays(value).tobytes())
    if isinstance(value, np.generic) and type(item := value.item()) in _ATOMS:
        return item
    raise TypeError(
        f"A value of type {type(value).__name__} cannot be encoded. Use None, bool, int, float, "
        "str, bytes, tuple, list, set, dict or a numpy array."
    )


def sort_alike(values: Iterable[Any]) -> bool:
    """Whether a plain `sorted` puts these values in one order, whichever they came in."""
    return set(map(type, values)) in ({str}, {int})


def hashes(keys: Sequence[Any]) -> NDArray[np.uint64]:
    """A hash of each key that is the same for equal keys, in any process."""
    pack = packer()
    if not _made_of(_EXACT, keys):
        keys = plain([_least(key) for key in keys])
    return np.fromiter(map(xxh3_64_intdigest, map(pack, keys)), np.uint64, len(keys))


def _least(key: Any) -> Any:
    """The one key that stands for all that equal it."""
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, tuple):
        return tuple(map(_least, key))
    if isinstance(key, frozenset):
        return frozenset(map(_least, key))
    if key != key:
        raise ValueError("NaN cannot be a key, since it equals nothing. Use None instead.")
    if isinstance(key, int) or (isinstance(key, float) and key.is_integer()):
        return int(key)
    return key


def _extension(code: int, data: bytes) -> Any:
    if code == _INTEGER:
        return int.from_bytes(data, signed=True)
    if code == _ARRAY:
        return unpack_arrays(data)[0].copy()
    return {_LIST: list, _SET: set, _FROZENSET: frozenset}[code](decode(data))


_DECODING = {"use_list": False, "strict_map_key": False, "ext_hook": _extension}


def encode(value: Any) -> bytes:
    data: bytes = packer()(plain([value])[0])
    return data


def decode(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, **_DECODING)


def unpacker(data: memoryview) -> Any:
    """Decodes `data` a part at a time."""
    reader = msgpack.Unpacker(max_buffer_size=len(data), **_DECODING)
    reader.feed(data)
    return reader
