"""Finding and opening input files."""

import glob
import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, cast

from netcdc.errors import InputError

CHUNK = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b\x08"


def find_files(patterns: Sequence[str]) -> list[str]:
    """The files that paths, folders and globs name, each once and in a fixed order."""
    found: dict[str, str] = {}
    folders: set[str] = set()

    def visit(path: str) -> None:
        real = os.path.realpath(path)
        if not os.path.isdir(path):
            found.setdefault(real, path)
        elif real not in folders:
            folders.add(real)
            with blaming(path):
                names = sorted(os.listdir(path))
            for name in filter(_is_data, names):
                visit(os.path.join(path, name))

    for pattern in map(os.path.expanduser, patterns):
        paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        if not paths:
            raise InputError(f"No input file matches {pattern}. Check the path.")
        for path in sorted(paths):
            visit(path)
    return list(found.values())


def _is_data(name: str) -> bool:
    return not name.startswith(".") and name != "_SUCCESS"


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Turns a failure to read `path` into an InputError."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file {path} is damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read the input {path}: {error.strerror}.") from None


@contextmanager
def open_input(path: str, *, any_bytes: bool = False) -> Iterator[IO[bytes]]:
    """The file's contents, unzipped. Data that may begin with `any_bytes` is gzip only by name."""
    with blaming(path), open(path, "rb") as file:
        zipped = path.lower().endswith(".gz") if any_bytes else file.peek().startswith(_GZIP_MAGIC)
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")
