"""The output of a key/value job: lines of `JSON key<TAB>JSON value`.

JSON has fewer types than Python. Whatever would make two different keys read alike is refused.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from msgpack import ExtType

from netcdc.errors import JobError
from netcdc.jobs.jsonlines import encode_each
from netcdc.jobs.keyvalue import codec

# Each place in a key at which a JSON list is written, with the type that it is written for.
Shapes = set[tuple[str, str]]

_LISTS = {codec.LIST: "list", codec.SET: "set", codec.FROZENSET: "set", codec.ARRAY: "numpy array"}


def _not_json(what: str) -> TypeError:
    return TypeError(f"{what} cannot be written as JSON. Yield a str, a number or a list for it.")


def _refuse(value: object) -> Any:
    raise _not_json(f"A value of type {type(value).__name__}")


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_refuse)


def pairs_as_lines(keys: Sequence[Any], values: Sequence[Any]) -> bytes:
    """The keys and values are frozen."""
    fields = ["", "\t", "", "\n"] * len(keys)
    fields[::4], fields[2::4] = _column(keys), _column(values)
    return "".join(fields).encode()


def read_line(line: str) -> tuple[Any, Any]:
    """The pair in a line of output, with tuples for the lists in its key. Raises ValueError."""
    key, value = map(json.loads, line.split("\t"))
    return _hashable(key), value


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _column(frozen: Sequence[Any]) -> Iterable[str]:
    types = set(map(type, frozen))
    if types == {str}:  # The two commonest columns go three times as fast without the encoder.
        return map(json.encoder.encode_basestring, frozen)
    if types == {int}:
        return map(repr, frozen)
    values = codec.unpack(codec.pack(frozen), _for_json)
    try:
        return encode_each(_ENCODER, values)
    except ValueError as error:
        error.add_note("JSON has no NaN and no infinity. Yield None or a str for them.")
        raise


def _for_json(code: int, data: bytes) -> Any:
    """A hook for `codec.unpack`. The members of a set are in order already."""
    if code in (codec.INTEGER, codec.ARRAY, codec.TIME):
        value = codec.thawed(code, data)
        if code != codec.INTEGER and value.dtype.kind not in "biufU":
            raise _not_json(f"A value of dtype {value.dtype}")
        return value if code == codec.INTEGER else value.tolist()
    parts = codec.unpack(data, _for_json)
    if code == codec.MEMBER and parts[2] is None:
        raise _not_json(f"A member of {type(codec.thawed(code, data)).__name__}")
    if code in (codec.INSTANCE, codec.MEMBER):
        return parts[1 if code == codec.INSTANCE else 2]
    if code in (codec.DICT, codec.ORDERED_DICT):
        return _object(parts, is_ordered=code == codec.ORDERED_DICT)
    return parts


def _object(value: dict[Any, Any], is_ordered: bool) -> dict[str, Any]:
    """The names of a JSON object are strings, which must differ."""
    kinds = set(map(type, value))
    if kinds <= {str}:
        return value if is_ordered else {name: value[name] for name in sorted(value)}
    if strange := kinds - {str, int, float, bool, type(None)}:
        raise _not_json(f"A dict key of type {min(kind.__name__ for kind in strange)}")
    names = {key: key if type(key) is str else _ENCODER.encode(key) for key in value}
    by_number = kinds <= {int, float, bool}
    keys = value if is_ordered else sorted(value, key=None if by_number else names.__getitem__)
    written: dict[str, Any] = {}
    for key in keys:
        if names[key] in written:
            raise ValueError(
                f"Two keys of a dict would both be written as {names[key]!r} in JSON. "
                "Give its keys one type."
            )
        written[names[key]] = value[key]
    return written


def shapes_of(frozen: Sequence[Any], place: str = "key") -> Shapes:
    kinds = set(map(type, frozen))
    if kinds <= codec.ATOMS:
        return set()
    if kinds == {tuple} and codec.ATOMS.issuperset(map(type, chain.from_iterable(frozen))):
        return {(f"{place}/{length}", "tuple") for length in set(map(len, frozen))}
    alike: defaultdict[tuple[str, int], list[Sequence[Any]]] = defaultdict(list)
    for key in frozen:
        kind, members = ("tuple", key) if type(key) is tuple else _as_list(key)
        if kind:
            alike[kind, len(members)].append(members)
    shapes: Shapes = set()
    for (kind, length), rows in alike.items():
        shapes.add((f"{place}/{length}", kind))
        for index, column in enumerate(zip(*rows, strict=True)):
            shapes |= shapes_of(column, f"{place}/{length}/{index}")
    return shapes


def _as_list(frozen: Any) -> tuple[str, Sequence[Any]]:
    """The type and the frozen members of a part of a key, if it has members."""
    if type(frozen) is not ExtType:
        return ("tuple", frozen) if type(frozen) is tuple else ("", ())
    code, data = frozen
    if code in (codec.ARRAY, codec.TIME):
        listed = codec.thawed(code, data).tolist()
        return (_LISTS[code], codec.freeze(tuple(listed))) if type(listed) is list else ("", ())
    parts = codec.unpack(data, codec.left_frozen)
    if code in _LISTS:
        return _LISTS[code], parts
    if code in (codec.INSTANCE, codec.MEMBER):
        return _as_list(parts[1 if code == codec.INSTANCE else 2])
    return "dict", ()


def check_shapes(shapes: Iterable[Sequence[str]]) -> None:
    """The shapes of all the functions' keys, since two that read alike may lie in two parts."""
    seen: dict[str, str] = {}
    for place, kind in sorted(map(tuple, shapes)):
        if kind == "dict":
            raise JobError("A key of the output is or holds a dict. Yield a tuple of its values.")
        if seen.setdefault(place, kind) != kind:
            raise JobError(
                f"The output has a {seen[place]} in one key where another has a {kind} of the same "
                "length, and JSON would write both as a list. Give the keys one type, or tag "
                "them, as in ('set', ...)."
            )
