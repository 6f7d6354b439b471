"""What a function needs from outside itself, read from its bytecode."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, ModuleType
from typing import NamedTuple

from netcdc.jobs.unpickling import Import

_ON_GLOBALS = {"LOAD_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}


class Needs(NamedTuple):
    globals: list[str]
    imports: list[Import]
    names: set[str]  # Of globals and attributes alike.


@lru_cache(maxsize=4096)
def needs(code: CodeType) -> Needs:
    """Those of the code, and of the functions and classes that it defines."""
    found = Needs([], [], set())
    for part in _nested(code):
        found.names.update(part.co_names)
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname in _ON_GLOBALS:
                found.globals.append(step.argval)
            elif step.opname == "IMPORT_NAME":
                level, fromlist = steps[at - 2].argval, steps[at - 1].argval
                found.imports.append(Import(step.argval, fromlist or (), level))
    return found


def submodules(package: object, names: set[str]) -> Iterator[ModuleType]:
    """Those that code with these names may reach as attributes, as in `xml.dom.minidom.parse`."""
    if isinstance(package, ModuleType):
        for name in sorted(names & vars(package).keys()):
            inner = vars(package)[name]
            if isinstance(inner, ModuleType) and inner.__name__ == f"{package.__name__}.{name}":
                yield inner
                yield from submodules(inner, names)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
