"""Pickles a job for workers that have the same libraries, but none of the user's files.

The user's functions, classes and modules go by value, in the state that they have here. Their
source is not run again on a worker: it may read files that only this host has, and the job may
have changed a helper's settings since.

cloudpickle does most of this. It would give a function a copy of its module's globals, and cannot
serve an import inside a function, so the user's functions and modules are taken apart here.
"""

import dataclasses
import importlib.util
import io
import linecache
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import EnumType
from functools import cache, partial
from traceback import FrameSummary
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NewType
from weakref import WeakKeyDictionary, WeakValueDictionary

import cloudpickle

from netcdc.jobs import bytecode, unpickling
from netcdc.jobs.job import Listing
from netcdc.jobs.unpickling import Import, Imports
from netcdc.usercode.libraries import PACKAGE, finds_own, is_own
from netcdc.usercode.script import Script

__all__ = ["PACKAGE", "classes_of", "dumps", "locate", "prepare"]

_CACHED_FUNCTION = type(cache(len))
# These guard or serve one process, so each worker gets a new one.
_MADE_ANEW = {
    type(threading.Lock()): threading.Lock,
    type(threading.RLock()): threading.RLock,
    threading.local: threading.local,
}
_IDENTITY = ("__name__", "__package__", "__file__")
_IMPORT_SYSTEM = ("__builtins__", "__loader__", "__spec__", "__cached__")
_FUNCTION_ATTRIBUTES = (
    "__name__",
    "__qualname__",
    "__module__",
    "__doc__",
    "__defaults__",
    "__kwdefaults__",
    "__dict__",
)
_REGISTRY = threading.Lock()  # For cloudpickle's list of the modules that go by value.

# What each import inside a function gave, by the id of the function's globals.
Outcomes = dict[tuple[int, Import], ModuleType | Exception]


def dumps(value: object) -> bytes:
    """A pickle that `pickle.loads` opens in any process with netcdc and the job's libraries."""
    return _pickled(value).file.getvalue()


def prepare(value: object) -> Listing:
    """The source lines of the code that `value` takes along. Raises whatever `dumps` would."""
    return _pickled(value).listing


def classes_of(value: object) -> list[type]:
    """The user's classes that `value` takes along. Raises whatever `dumps` would."""
    return _pickled(value).classes


def locate(code: CodeType, number: int, listing: Listing) -> FrameSummary:
    """A line of a traceback, with the file name and source that pickling left behind."""
    file, line = listing.get(_place(code, number), (code.co_filename, None))
    return FrameSummary(file, number, code.co_name, line=line)


def _place(code: CodeType, number: int) -> tuple[str, bytes, int]:
    return code.co_qualname, code.co_code, number


def _pickled(value: object) -> "_Pickler":
    """An import can change what is already pickled, so each one means another pass."""
    outcomes: Outcomes = {}
    kind = _Pickler
    while True:
        pickler = kind(outcomes)
        try:
            pickler.dump(value)
        except Exception:
            if kind is _SparingPickler:
                raise
            kind = _SparingPickler
            continue
        if not pickler.wanted:
            return pickler
        for function, statement in pickler.wanted:
            outcomes[id(function.__globals__), statement] = _run_import(function, statement)


def _run_import(function: FunctionType, statement: Import) -> ModuleType | Exception:
    """A failure is kept for the worker to raise, as the function may never get that far."""
    name, fromlist, level = statement
    try:
        run = _importer(function.__globals__) or __import__
        module: ModuleType = run(name, function.__globals__, None, fromlist, level)
    except ImportError as error:
        return error
    except (Exception, SystemExit) as error:
        return RuntimeError(f"The module {name} did not load: {error!r}")
    return module


def _importer(names: Mapping[str, Any]) -> Script | Imports | None:
    """The `__import__` of a module that netcdc loaded or rebuilt."""
    builtins = names.get("__builtins__")
    importer = builtins.get("__import__") if isinstance(builtins, dict) else None
    return importer if isinstance(importer, Script | Imports) else None


def _is_users(names: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a module that goes by value."""
    name = names.get("__name__") or ""
    if name == "__main__" or _importer(names):
        return True
    if file := names.get("__file__"):
        return is_own(name, file)
    return "__path__" in names and (name not in sys.modules or finds_own(names.get("__spec__")))


def _imports_helper(function: FunctionType, statement: Import) -> bool:
    if statement.level:
        return True
    if importer := _importer(function.__globals__):
        return importer.owns(statement.name)
    top = statement.name.partition(".")[0]
    if module := sys.modules.get(top):
        return _is_users(vars(module))
    return finds_own(importlib.util.find_spec(top))


def _looks_up_by_name(used: list[str], names: Mapping[str, Any]) -> bool:
    """Whether code that uses these names may reach any of its module's globals.

    A notebook's globals can be huge, and `eval` at least fails aloud without them.
    """
    ways = {"globals"} if names.get("__name__") == "__main__" else {"globals", "eval", "exec"}
    return not ways.isdisjoint(used)


def _is_in_library(value: Any) -> bool:
    """Whether a worker finds `value` under its own name."""
    found = sys.modules.get(value.__module__)
    if found is None or _is_users(vars(found)):
        return False
    for name in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is value


@contextmanager
def _by_value(module: ModuleType) -> Iterator[None]:
    """Only for a moment, as the calling program may use cloudpickle too."""
    with _REGISTRY:
        was_listed = module.__name__ in cloudpickle.list_registry_pickle_by_value()
        cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            if not was_listed:
                cloudpickle.unregister_pickle_by_value(module)


class _EmptyModule:
    """Stands for the module that one set of globals is rebuilt in."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names = names

    def __reduce__(self) -> tuple[Any, ...]:
        identity = {key: self._names[key] for key in _IDENTITY if key in self._names}
        return unpickling.new_module, (identity,)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """One pass over a value. It also lists the source, and the imports that are still to run."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self.listing: dict[tuple[str, bytes, int], tuple[str, str]] = {}
        self.wanted: list[tuple[FunctionType, Import]] = []  # Imports with no outcome yet.
        self.classes: list[type] = []  # Those that go by value.
        self._outcomes = outcomes
        self._modules: dict[int, _EmptyModule] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:
            self._list(value)
        elif kind is FunctionType and _is_users(value.__globals__):
            return self._function(value)
        elif kind is FunctionType or issubclass(kind, type):
            return self._by_cloudpickle(value)
        elif issubclass(kind, ModuleType) and _is_users(vars(value)):
            empty, names = self._empty(vars(value)), self._names(vars(value))
            return _in_two_steps(unpickling.same, (empty,), unpickling.fill_module, names)
        elif kind is CellType:
            return _in_two_steps(unpickling.new_cell, (), unpickling.fill_cell, _contents(value))
        elif kind is _CACHED_FUNCTION and not _is_in_library(value):
            state = {key: item for key, item in vars(value).items() if key != "cache_parameters"}
            return unpickling.new_cache, (value.__wrapped__, value.cache_parameters()), state
        elif kind in _MADE_ANEW:
            return _MADE_ANEW[kind], (), getattr(value, "__dict__", None) or None
        elif kind in (WeakKeyDictionary, WeakValueDictionary):  # As in functools.singledispatch.
            return kind, (), None, None, iter(list(value.items()))
        elif kind is NewType and not _is_in_library(value):
            return partial(NewType, value.__name__), (value.__supertype__,)
        elif value is dataclasses.MISSING:
            return getattr, (dataclasses, "MISSING")
        return super().reducer_override(value)

    def _list(self, code: CodeType) -> None:
        lines = linecache.getlines(code.co_filename)
        for _, _, number in code.co_lines():
            if number and number <= len(lines):
                self.listing[_place(code, number)] = code.co_filename, lines[number - 1]

    def _empty(self, names: Mapping[str, Any]) -> _EmptyModule:
        return self._modules.setdefault(id(names), _EmptyModule(names))

    def _names(self, module: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """What the module takes along, and why it leaves out anything else."""
        names = {key: value for key, value in module.items() if key not in _IMPORT_SYSTEM}
        if "__path__" in names:
            names["__path__"] = []  # A worker must not look for submodules on its own disk.
        return names, {}

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        needs, names = bytecode.needs(function.__code__), function.__globals__
        attributes = {key: getattr(function, key) for key in _FUNCTION_ATTRIBUTES}
        with suppress(NameError):  # From Python 3.14, annotations are evaluated only now.
            attributes["__annotations__"] = function.__annotations__
        used = {name: names[name] for name in needs.globals if name in names}
        used.pop("__builtins__", None)
        if _looks_up_by_name(needs.globals, names):
            used = self._names(names)[0] | used
        imports = {}
        for statement in needs.imports:
            if outcome := self._outcomes.get((id(names), statement)):
                imports[statement] = outcome
            elif _imports_helper(function, statement):
                self.wanted.append((function, statement))
        cells = function.__closure__ or ()
        reached = [*used.values(), *(value for cell in cells for value in _contents(cell))]
        submodules = [inner for each in reached for inner in bytecode.submodules(each, needs.names)]
        arguments = self._empty(names), function.__code__, cells
        state = attributes, used, imports, submodules
        return _in_two_steps(unpickling.new_function, arguments, unpickling.fill_function, state)

    def _by_cloudpickle(self, value: Any) -> Any:
        """A class, or a function that a library made, such as a decorator's wrapper."""
        module = sys.modules.get(value.__module__)
        if module is None or not _is_users(vars(module)):
            parts = super().reducer_override(value)
        else:
            with _by_value(module):
                parts = super().reducer_override(value)
        if parts is not NotImplemented and isinstance(value, type):
            self.classes.append(value)
        if parts is NotImplemented or not isinstance(value, EnumType):
            return parts
        make, arguments, state, _, _, fill = parts
        members = {name: (each, vars(each)) for name, each in value._member_map_.items()}
        return _in_two_steps(make, arguments, unpickling.fill_enum, (fill, state, members))


class _SparingPickler(_Pickler):
    """Leaves out the names of a module that cannot be pickled, as the job may not use them."""

    def _names(self, module: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        names, left_out = super()._names(module)
        for name, value in names.items():
            try:
                _TrialPickler(self._outcomes).dump(value)
            except Exception as error:
                left_out[name] = (
                    f"{module['__name__']}.{name} cannot be sent to the workers: {error}. "
                    "Make such objects inside the function that uses them."
                )
        return {name: value for name, value in names.items() if name not in left_out}, left_out


class _TrialPickler(_Pickler):
    def _names(self, module: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        return {}, {}


def _in_two_steps(make: Any, arguments: Any, fill: Any, state: Any) -> tuple[Any, ...]:
    """Tells pickle to make an object and fill it later, so that `state` may refer back to it."""
    return make, arguments, state or None, None, None, fill


def _contents(cell: CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:  # Its variable has no value yet.
        return ()
