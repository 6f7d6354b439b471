"""What `pickle.loads` calls to rebuild the code that `shipping.dumps` sent.

The user's modules are rebuilt outside `sys.modules`, so they end with the job that holds them.
"""

import builtins
from collections.abc import Callable, Mapping, Sequence
from enum import EnumType
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from netcdc.errors import JobError


class Import(NamedTuple):
    """An import statement, as Python hands it to `__import__`."""

    name: str
    fromlist: tuple[str, ...]
    level: int


class Imports:
    """The `__import__` of one module. Its statements that import a helper were run before."""

    def __init__(self) -> None:
        self.outcomes: dict[Import, ModuleType | Exception] = {}

    def owns(self, name: str) -> bool:
        return any(statement.name == name for statement in self.outcomes)

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        outcome = self.outcomes.get(Import(name, tuple(fromlist or ()), level))
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
        return outcome or __import__(name, globals, locals, fromlist, level)


def new_module(identity: dict[str, Any]) -> ModuleType:
    module = ModuleType(identity["__name__"])
    vars(module).update(identity, __builtins__=vars(builtins) | {"__import__": Imports()})
    return module


def same(module: ModuleType) -> ModuleType:
    return module


def fill_module(module: ModuleType, state: tuple[dict[str, Any], dict[str, str]]) -> None:
    """`left_out` says why each name that is missing could not be pickled."""
    names, left_out = state
    vars(module).update(names)
    if left_out:
        vars(module)["__getattr__"] = _Missing(left_out, names.get("__getattr__"))


class _Missing(NamedTuple):
    reasons: dict[str, str]
    otherwise: Callable[[str], Any] | None

    def __call__(self, name: str) -> Any:
        if name in self.reasons:
            raise JobError(self.reasons[name])  # hasattr would hide an AttributeError.
        if self.otherwise is None:
            raise AttributeError(f"The module has no attribute {name!r}.")
        return self.otherwise(name)


def new_function(module: ModuleType, code: CodeType, cells: tuple[CellType, ...]) -> FunctionType:
    return FunctionType(code, vars(module), closure=cells)


def fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    attributes, used_globals, imports, _submodules = state
    for name, value in attributes.items():
        setattr(function, name, value)
    function.__globals__.update(used_globals)
    function.__globals__["__builtins__"]["__import__"].outcomes.update(imports)


def new_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, contents: tuple[Any]) -> None:
    [cell.cell_contents] = contents


def new_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def fill_enum(enum: EnumType, state: tuple[Any, ...]) -> None:
    """Adds what cloudpickle drops: aliases, and the attributes that `__init__` gave members."""
    fill_class, class_state, members = state
    for alias in [name for name, member in enum._member_map_.items() if member.name != name]:
        del enum._member_map_[alias]  # From an earlier round. cloudpickle sets it again.
    fill_class(enum, class_state)
    for name, (member, attributes) in members.items():
        enum._member_map_.setdefault(name, member)
        vars(member).update(attributes)
