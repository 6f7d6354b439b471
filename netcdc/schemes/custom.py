"""A user's own scheme: a function in a Python file, named as FILE.py:FUNCTION."""

import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from netcdc.config import python_file
from netcdc.documents import read_text
from netcdc.errors import InputError, NoSuchScheme, unknown
from netcdc.plans.files import from_document, to_document
from netcdc.plans.plan import Plan
from netcdc.usercode.script import Script


def is_custom(name: str) -> bool:
    return python_file(name) is not None


def build_custom(name: str, workers: int, r: int, s: int) -> Plan:
    """The well-formed plan that the function returns for K, r and s."""
    if python_file(name) == name:
        raise InputError(f"Name the scheme's function too, like {name}:build.")
    written, _, function = name.rpartition(":")
    path = os.path.abspath(os.path.expanduser(written))
    if not os.path.isfile(path):
        raise InputError(f"Cannot read the scheme {written}: there is no such file.")
    source = read_text(Path(path), "scheme")
    with _running(name, path):
        defined = Script(Path(path)).run(source, "netcdc_scheme")
    if not callable(defined.get(function)):
        names = [key for key, value in defined.items() if callable(value)]
        raise unknown(f"function in {written}:", function, names or ["none are defined"])
    with _running(name, path):
        result = defined[function](workers, r, s)
    try:
        if isinstance(result, Plan):
            result = to_document(result)  # The file reader checks types, and names what is wrong.
        if not isinstance(result, Mapping):
            raise TypeError(f"it is {type(result).__name__}")
        return from_document(result)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The scheme {name} must return a Plan of Transmissions and Terms: {error}."
        ) from None
    except InputError as error:
        raise type(error)(f"The plan from {name}: {error}") from None


@contextmanager
def _running(name: str, path: str) -> Iterator[None]:
    """Keep the prints of the user's code out of our results, and show where it failed."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except NoSuchScheme:
        raise
    except (Exception, SystemExit) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        trace = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        raise InputError(f"The scheme {name}, called with K, r and s, failed:\n{trace}") from None
