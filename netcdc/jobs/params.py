"""Handing --param values to a job's functions, by the names of their parameters."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from netcdc.errors import InputError

_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "int": (int, "a whole number"),
    "float": (float, "a number"),
    "bool": (lambda text: _SWITCHES[text.lower()], "true or false"),
}


def read_param(name: str, value: Any, kind: str) -> Any:
    """`value` as the type named `kind`, if it was typed as text."""
    if not isinstance(value, str) or kind not in _READERS:
        return value
    read, expected = _READERS[kind]
    try:
        return read(value)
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


_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def arguments(wanted: Mapping[str, inspect.Parameter], params: Mapping[str, Any]) -> dict[str, Any]:
    """The `wanted` values, each of the type that its annotation or its default has."""
    values = {}
    for name, parameter in wanted.items():
        if name in params:
            kind = parameter.annotation
            if kind is parameter.empty:
                kind = type(parameter.default)
            values[name] = read_param(name, params[name], getattr(kind, "__name__", str(kind)))
        elif parameter.default is parameter.empty:
            raise InputError(f"The job needs a value for {name}. Add --param {name}=VALUE.")
    return values
