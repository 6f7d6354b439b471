"""The output of a key/value job: lines of `JSON key<TAB>JSON value`."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from netcdc.jobs.jsonlines import encode_each
from netcdc.jobs.keyvalue import codec


def _for_json(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=None if codec.sort_alike(value) else codec.encode)
    raise TypeError(f"A value of type {type(value).__name__} cannot be written as JSON.")


_OUTPUT = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=_for_json)


def pairs_as_lines(keys: Sequence[Any], values: Sequence[Any]) -> bytes:
    """Lines of `JSON key<TAB>JSON value`."""
    fields = ["", "\t", "", "\n"] * len(keys)
    fields[::4], fields[2::4] = _column(keys), _column(values)
    return "".join(fields).encode()


def _column(values: Sequence[Any]) -> Iterable[str]:
    types = set(map(type, values))
    if types == {str}:  # The two commonest columns go three times as fast without the encoder.
        return map(json.encoder.encode_basestring, values)
    return map(repr, values) if types == {int} else encode_each(_OUTPUT, values)
