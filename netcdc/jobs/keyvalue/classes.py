"""Subclasses of the plain types, such as a named tuple or a Counter, and enumerations.

An instance travels as a tag for its class, its plain value and its attributes. The receiver looks
among the classes that it has already, so a tag can make it import or run nothing new.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from xxhash import xxh32_intdigest

# Each gives the plain value of an instance, whatever methods its class has replaced.
_PLAIN: dict[type, Callable[[Any], Any]] = {
    tuple: lambda value: tuple(tuple.__iter__(value)),
    dict: lambda value: dict(
        OrderedDict.items(value) if isinstance(value, OrderedDict) else dict.items(value)
    ),
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    list: list.copy,
    set: set,
    frozenset: frozenset,
}
_FACTORIES = (None, int, float, str, list, set, dict, tuple, Counter)

_tags = WeakKeyDictionary[type, int]()
_classes = WeakValueDictionary[int, type]()


def base_of(kind: type) -> type | None:
    """The plain type that `kind` is or derives from."""
    return next((base for base in kind.__mro__ if base in _PLAIN), None)


def plain_value(value: Any) -> Any:
    base = base_of(type(value))
    return _PLAIN[base](value) if base else None


class OwnClasses:
    """The job's own classes by tag. They go with every round, and replace those of earlier jobs."""

    def __init__(self, by_tag: dict[int, type]) -> None:
        self._by_tag = by_tag
        _classes.update(by_tag)
        _tags.update({kind: number for number, kind in by_tag.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnClasses, (self._by_tag,)


def tag_apart(kinds: Iterable[type]) -> OwnClasses:
    """Gives each class a tag of its own, even where two have one name."""
    by_tag: dict[int, type] = {}
    for kind in kinds:
        if base_of(kind) or issubclass(kind, Enum):
            number = _tag_by_name(kind)
            while number in by_tag:
                number += 1
            by_tag[number] = kind
    return OwnClasses(by_tag)


def tag(kind: type) -> int:
    """A number for the class that is the same in every process."""
    if kind not in _tags:
        _tags[kind] = _tag_by_name(kind)
        _classes[_tags[kind]] = kind
    return _tags[kind]


def _tag_by_name(kind: type) -> int:
    members = list(kind.__members__) if issubclass(kind, Enum) else getattr(kind, "_fields", None)
    # Not the qualified name, which a class can lose on its way to the workers.
    return xxh32_intdigest(repr((kind.__module__, kind.__name__, members)).encode())


def find(wanted: int) -> Any:
    """The class with this tag: one of the job's own, or else the newest of that name."""
    if found := _classes.get(wanted):
        return found
    for base in (*_PLAIN, Enum):
        for kind in _subclasses(base):
            if _tag_by_name(kind) == wanted:
                found = _classes[wanted] = kind
    if found is None:
        raise TypeError(
            "A key or value has a class that is unknown here. "
            "Define or import it at the top of the job's file, not inside a function."
        )
    return found


def _subclasses(base: type) -> Iterator[type]:
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        yield kind
        yield from _subclasses(kind)


def state_of(value: Any) -> tuple[dict[str, Any] | None, int]:
    """The attributes of an instance, and the number of its factory if it is a defaultdict.

    A factory of the job's own stays behind, so that a missing key is a KeyError on arrival.
    """
    kind = type(value)
    attributes = None if kind is defaultdict else object.__getstate__(value)
    if not isinstance(attributes, dict | None) or hasattr(kind, "n_sequence_fields"):
        raise TypeError(f"A {kind.__name__} has fields that would be lost. Send a tuple of them.")
    factory = value.default_factory if isinstance(value, defaultdict) else None
    return attributes or None, _FACTORIES.index(factory) if factory in _FACTORIES else 0


def rebuild(kind: Any, plain: Any, attributes: dict[str, Any] | None, factory: int) -> Any:
    base: Any = type(plain)
    if issubclass(kind, OrderedDict):
        value: Any = OrderedDict.__new__(kind)
        for item in plain.items():
            OrderedDict.__setitem__(value, *item)
    elif base in (dict, list, set):
        value = base.__new__(kind)
        base.__init__(value, plain)
    else:
        value = base.__new__(kind, plain)
    if attributes:
        vars(value).update(attributes)
    if factory:
        value.default_factory = _FACTORIES[factory]
    return value
