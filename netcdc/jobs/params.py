"""Handing --param values to a job's functions, by the names of their parameters."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from netcdc import quantities
from netcdc.errors import InputError

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
# An annotation is read as text, since `from __future__ import annotations` leaves it so.
_OPTIONAL = re.compile(r"(?:typing\.)?Optional\[(\w+)\]|(\w+) ?\| ?None|None ?\| ?(\w+)")


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:  # Such as 1e6.
        return quantities.count(text.removeprefix("-")) * (-1 if text.startswith("-") else 1)


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "int": (_integer, "a whole number, like 7 or 1e6"),
    "float": (float, "a number, like 0.5 or 1e-9"),
    "bool": (lambda text: _SWITCHES[text.lower()], "true or false"),
}


def read_param(name: str, value: Any, kind: str) -> Any:
    """`value` as the type named `kind`, if it was typed as text."""
    if not isinstance(value, str) or kind not in _READERS:
        return value
    read, expected = _READERS[kind]
    try:
        return read(value.strip())
    except (ValueError, KeyError):
        raise InputError(f"Bad --param {name}={value}: it must be {expected}.") from None


def extras(function: Callable[..., Any], *leading: str) -> dict[str, inspect.Parameter]:
    """The function's named parameters after the `leading` ones, which it must accept."""
    name = getattr(function, "__name__", repr(function))
    try:
        signature = inspect.signature(function)
        taken = signature.bind_partial(*leading).arguments
    except ValueError:  # Some built-in functions have no signature.
        return {}
    except TypeError:
        raise InputError(f"{name} must be a function of ({', '.join(leading)}).") from None
    return {
        key: parameter
        for key, parameter in signature.parameters.items()
        if key not in taken and parameter.kind in _NAMED
    }


def _kind(parameter: inspect.Parameter) -> str:
    """The name of the parameter's type, from its annotation or else its default."""
    if parameter.annotation is parameter.empty:
        return type(parameter.default).__name__
    text = inspect.formatannotation(parameter.annotation).strip("'")
    optional = _OPTIONAL.fullmatch(text)
    return "".join(optional.groups("")) if optional else text


def arguments(wanted: Mapping[str, inspect.Parameter], params: Mapping[str, Any]) -> dict[str, Any]:
    """The `wanted` values, each of the type that its annotation or its default has."""
    values = {}
    for name, parameter in wanted.items():
        if name in params:
            values[name] = read_param(name, params[name], _kind(parameter))
        elif parameter.default is parameter.empty:
            raise InputError(f"The job needs a value for {name}. Add --param {name}=VALUE.")
    return values
