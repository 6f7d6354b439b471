"""Finding input files: which ones a path, a folder or a glob names."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from netcdc.errors import InputError

OWN_PREFIX = ".netcdc-"  # Of staging folders and locks, which no pattern matches.

Inode = tuple[int, int]  # A device and a number on it. It means nothing on another machine.


class Match(NamedTuple):
    path: str
    pattern: int  # The first that names it.
    name: str  # The path below that pattern's fixed beginning.


def find_files(patterns: Sequence[str]) -> list[str]:
    """The files that paths, folders and globs name, each once and in a fixed order."""
    matches, unmatched = match_files(patterns)
    if unmatched:
        raise InputError(f"No input file matches {patterns[unmatched[0]]}. Check the path.")
    return [match.path for match in matches]


def match_files(patterns: Sequence[str]) -> tuple[list[Match], list[int]]:
    """The files, and the indices of the patterns that match nothing."""
    matches, unmatched = [], []
    seen: set[Inode] = set()
    for index, pattern in enumerate(patterns):
        root, wild = _split(os.path.expanduser(pattern))
        paths = sorted(_expand(root, wild))
        if pattern.endswith("/"):
            paths = list(filter(os.path.isdir, paths))
        if not paths:
            unmatched.append(index)
        for path, is_folder in _walk(paths, seen):
            if not is_folder:
                name = path.removeprefix(root).lstrip("/") or os.path.basename(path)
                matches.append(Match(path, index, name))
    return matches, unmatched


def inode(path: str | os.PathLike[str]) -> Inode:
    status = os.stat(path)
    return status.st_dev, status.st_ino


class blaming:
    """Turns a failure to read `path` into an InputError.

    It is entered several times a file, and a generator would cost as much as the system calls.
    """

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError):
            raise InputError(f"Cannot read the input {self._path}: {error.strerror}.") from None


def _split(pattern: str) -> tuple[str, Sequence[str]]:
    """The fixed beginning, and the parts after it. What exists as written is no wildcard."""
    root, parts = "", PurePath(pattern).parts
    for index, part in enumerate(parts):
        if glob.has_magic(part) and not os.path.lexists(os.path.join(root, part)):
            return root, parts[index:]
        root = os.path.join(root, part)
    return root or os.curdir, ()


def _expand(root: str, parts: Sequence[str]) -> Iterator[str]:
    """Not by `glob`, which passes over folders that it cannot read, and enters `_temporary`."""
    if not parts:
        if os.path.lexists(root):
            yield root
        return
    if not os.path.isdir(root or os.curdir):
        return
    part, rest = parts[0], parts[1:]
    if part == "**":
        below = _walk(_children(root), {inode(root or os.curdir)}, files=not rest)
        found = [root, *(path for path, _ in below)]
    elif glob.has_magic(part):
        found = _children(root, part)
    else:
        found = [os.path.join(root, part)]
    for path in found:
        yield from _expand(path, rest)


def _walk(paths: Iterable[str], seen: set[Inode], files: bool = True) -> Iterator[tuple[str, bool]]:
    """These paths and all below them, each with whether it is a folder.

    Those `seen` are left out, as links may form a loop.
    """
    for path in paths if files else filter(os.path.isdir, paths):
        with blaming(path):
            status = os.stat(path)
        identity, is_folder = (status.st_dev, status.st_ino), stat.S_ISDIR(status.st_mode)
        if identity not in seen:
            seen.add(identity)
            yield path, is_folder
            if is_folder:
                yield from _walk(_children(path), seen, files)


def _children(folder: str, wildcard: str = "*") -> list[str]:
    with blaming(folder):
        names = sorted(os.listdir(folder or os.curdir))
    return [os.path.join(folder, name) for name in names if _is_wanted(name, wildcard)]


def _is_wanted(name: str, wildcard: str) -> bool:
    """Hadoop and Spark keep marks, checksums and unfinished attempts under such names."""
    is_hidden = name[0] == "." or (name[0] == "_" and "=" not in name)  # `_day=1` is a partition.
    if is_hidden and (name[0] != wildcard[0] or name.startswith(OWN_PREFIX)):
        return False
    return fnmatchcase(name, wildcard) and not name.endswith("._COPYING_")
