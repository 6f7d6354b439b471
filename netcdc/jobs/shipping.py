"""Making a user's code fit to travel to workers that do not have its files."""

import io
import linecache
import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from traceback import FrameSummary
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from netcdc.jobs.job import Listing

PACKAGE = Path(__file__).parent.parent


def prepare(value: object) -> Listing:
    """Arrange for cloudpickle to send the user's code in `value` whole, and list its source.

    Raises whatever pickling `value` would raise.
    """
    scout = _Scout()
    scout.dump(value)
    return scout.listing


def locate(code: CodeType, number: int, listing: Listing) -> FrameSummary:
    """A line of a traceback, with the file name and source that pickling left behind."""
    file, line = listing.get(_place(code, number), (code.co_filename, None))
    return FrameSummary(file, number, code.co_name, line=line)


def _place(code: CodeType, number: int) -> tuple[str, bytes, int]:
    return code.co_qualname, code.co_code, number


class _Scout(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.listing: dict[tuple[str, bytes, int], tuple[str, str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            lines = linecache.getlines(value.co_filename)
            for _, _, number in value.co_lines():
                if number and number <= len(lines):
                    self.listing[_place(value, number)] = value.co_filename, lines[number - 1]
        elif isinstance(value, FunctionType | type | ModuleType):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            module = sys.modules.get(name)
            if module and _is_users(getattr(module, "__file__", None)):
                cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)


@cache
def _is_users(file: str | None) -> bool:
    """Installed modules are expected on the workers. Any other source file is not."""
    if not file or not file.endswith(".py"):
        return False
    path = Path(file)
    libraries = [str(PACKAGE), sysconfig.get_path("stdlib"), *site.getsitepackages()]
    return "site-packages" not in path.parts and not any(map(path.is_relative_to, libraries))
