"""Keys and values as msgpack, with the same bytes in every process.

A value is *frozen* as it is yielded: whatever could change later becomes an extension that holds
its bytes. A frozen value is made of atoms, tuples and extensions. It is *thawed* for the function
that gets it, so no two calls share anything that they could change.
"""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Enum, Flag
from itertools import chain
from typing import Any

import msgpack
import numpy as np
from msgpack import ExtType

from netcdc.jobs.arrays import pack_arrays, refuse_mask, unpack_arrays
from netcdc.jobs.keyvalue import classes

MAX_DEPTH = 100

# The codes of extensions. msgpack's own array stands for the tuple, which may be a key.
LIST, SET, FROZENSET, INTEGER, ARRAY, DICT, ORDERED_DICT, INSTANCE, MEMBER, TIME, KEY = range(11)
ATOMS = frozenset({str, int, float, bool, bytes, type(None)})

# About the bytes that a frozen value takes in memory, together with its encoding. These depend on
# nothing but the value, so that replicas find their memory full at the same record.
SHARED_COST = 10  # Python has one object for each small integer, so only the pointer counts.
NUMBER_COST = 48
OBJECT_COST = 72

Hook = Callable[[int, bytes], Any]
_CODES: dict[type, int] = {list: LIST, set: SET, frozenset: FROZENSET}


def extension(code: int, data: bytes) -> ExtType:
    return tuple.__new__(ExtType, (code, data))  # Its own checks take ten times as long.


def _integer(value: object) -> ExtType:
    """msgpack calls this for an integer beyond 64 bits."""
    assert isinstance(value, int)
    return extension(INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def packer() -> Callable[[Any], bytes]:
    """A function that packs frozen values. It keeps a buffer as large as the largest so far."""
    function: Callable[[Any], bytes] = msgpack.Packer(default=_integer, buf_size=256).pack
    return function


def pack(frozen: Any) -> bytes:
    return packer()(frozen)


def freeze(value: Any, depth: int = 0) -> Any:
    kind = type(value)
    if kind in ATOMS:
        return value
    if depth == MAX_DEPTH:
        raise ValueError(f"A value nests deeper than the limit of {MAX_DEPTH}, or holds itself.")
    if kind is tuple:
        return tuple(_freeze_each(value, depth))
    if kind is dict:
        return _freeze_dict(DICT, value, depth)
    if kind in _CODES:
        members = _freeze_each(value, depth)
        if kind is not list:
            members = sorted(members, key=order_of(set(map(type, members))))
        return extension(_CODES[kind], pack(members))
    if issubclass(kind, np.ndarray | np.generic):
        return _freeze_numpy(value)
    if issubclass(kind, Enum):
        name = value.value if isinstance(value, Flag) else value.name
        parts = classes.tag(kind), name, freeze(classes.plain_value(value), depth + 1)
        return extension(MEMBER, pack(parts))
    if classes.base_of(kind):
        return _freeze_instance(value, depth)
    raise _cannot_encode(f"A value of type {kind.__name__}")


def _freeze_each(values: Collection[Any], depth: int) -> Collection[Any]:
    if ATOMS.issuperset(map(type, values)):
        return values
    return [value if type(value) in ATOMS else freeze(value, depth + 1) for value in values]


def _freeze_dict(code: int, value: dict[Any, Any], depth: int) -> ExtType:
    if ATOMS.issuperset(map(type, chain(value, value.values()))):
        return extension(code, pack(value))
    items = zip(_freeze_each(value, depth), _freeze_each(value.values(), depth), strict=True)
    return extension(code, pack(dict(items)))


def _freeze_instance(value: Any, depth: int) -> ExtType:
    state, plain = classes.state_of(value), classes.plain_value(value)
    is_ordered = isinstance(value, OrderedDict)
    frozen = _freeze_dict(ORDERED_DICT, plain, depth) if is_ordered else freeze(plain, depth)
    return extension(INSTANCE, pack((classes.tag(type(value)), frozen, *freeze(state, depth))))


def _freeze_numpy(value: Any) -> Any:
    refuse_mask(value)
    dtype, kind = value.dtype, type(value)
    # A long double has padding of no fixed content, and another meaning on another processor.
    if dtype.char in "gG":
        raise _cannot_encode(f"A value of dtype {dtype.type.__name__}")
    if kind in (np.ndarray, np.memmap):
        return extension(ARRAY, pack_arrays(value).tobytes())
    if isinstance(value, np.datetime64 | np.timedelta64):
        return extension(TIME, pack_arrays(value).tobytes())
    if isinstance(value, np.generic) and dtype.kind in "biufSU":
        return value.item()
    raise _cannot_encode(f"A value of type {kind.__name__}")


def _cannot_encode(what: str) -> TypeError:
    return TypeError(
        f"{what} cannot be encoded. Use None, bool, int, float, str, bytes, tuple, list, set, "
        "dict, an Enum or a plain numpy array."
    )


def snapshot(value: Any) -> tuple[Any, int]:
    """The frozen value and its cost. The commonest values are frozen as they are."""
    kind = type(value)
    if kind is str:
        return value, OBJECT_COST + len(value) * (2 if value.isascii() else 8)
    if kind is int:
        return value, SHARED_COST if 0 <= value < 256 else NUMBER_COST + value.bit_length() // 4
    if kind is float or kind is bool or value is None:
        return value, NUMBER_COST
    if kind is tuple:
        cost = OBJECT_COST
        for part in value:
            if type(part) is str and part.isascii():
                cost += OBJECT_COST + 2 * len(part)
            elif type(part) is float or (type(part) is int and part < 1 << 30):
                cost += NUMBER_COST
            elif type(part) in ATOMS:
                cost += snapshot(part)[1]
            else:
                break
        else:
            return value, cost
    frozen = freeze(value)
    return frozen, cost_of(frozen)


def cost_of(frozen: Any) -> int:
    kind = type(frozen)
    if kind is ExtType:
        return 2 * OBJECT_COST + 2 * len(frozen.data)
    if kind is tuple:
        return OBJECT_COST + sum(map(cost_of, frozen))
    return OBJECT_COST + 2 * len(frozen) if kind is bytes else snapshot(frozen)[1]


def order_of(kinds: set[type]) -> Callable[[Any], bytes] | None:
    """The sort key that puts frozen values of these types in one order, whichever they came in."""
    return None if kinds in ({str}, {int}) else packer()


def unpack(data: bytes | memoryview, hook: Hook) -> Any:
    return msgpack.unpackb(data, use_list=False, strict_map_key=False, ext_hook=hook)


def left_frozen(code: int, data: bytes) -> Any:
    """A hook for `unpack` that gives frozen values."""
    return int.from_bytes(data, signed=True) if code == INTEGER else extension(code, data)


def thawed(code: int, data: bytes) -> Any:
    """A hook for `unpack` that gives the values that were yielded."""
    if code == INTEGER:
        return left_frozen(code, data)
    if code in (ARRAY, TIME):
        [array] = unpack_arrays(data)
        return array.copy() if code == ARRAY else array[()]
    parts = decode(data)
    if code == INSTANCE:
        return classes.rebuild(classes.find(parts[0]), *parts[1:])
    if code == MEMBER:
        kind = classes.find(parts[0])
        return kind(parts[1]) if issubclass(kind, Flag) else kind[parts[1]]
    if code == LIST:
        return list(parts)
    return set(parts) if code == SET else frozenset(parts) if code == FROZENSET else parts


def encode(value: Any) -> bytes:
    return pack(freeze(value))


def decode(data: bytes | memoryview) -> Any:
    return unpack(data, thawed)


def thaw(frozen: Sequence[Any]) -> list[Any]:
    return list(decode(pack(frozen)))


def is_thawed(frozen: Iterable[Any]) -> bool:
    """Whether these are all atoms or tuples of them, found with no Python step for each."""
    values = list(frozen)
    others = set(map(type, values)) - ATOMS
    if others != {tuple}:
        return not others
    return is_thawed(chain.from_iterable([value for value in values if type(value) is tuple]))
