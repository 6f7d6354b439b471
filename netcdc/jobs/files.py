"""Finding input files: which ones a path, a folder or a glob names."""

import filecmp
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from netcdc.errors import InputError

OWN_PREFIX = ".netcdc-"  # Of staging folders and locks, which no pattern matches.
SUCCESS = "_SUCCESS"
PART = re.compile(r"part-\d{5,}")
WORKER_FOLDER = re.compile(r"worker-\d{3,}")  # Of --local-output.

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
        if not _has_input(paths):
            unmatched.append(index)
        for path, mode in _walk(paths, seen):
            if stat.S_ISDIR(mode):
                continue
            if not stat.S_ISREG(mode) and path != root:  # Nobody may ever write to it.
                raise InputError(
                    f"The input {path} is a pipe, socket or device. Move it away, or give its "
                    "own name if it is to be read."
                )
            name = path.removeprefix(root).lstrip("/") or os.path.basename(path)
            matches.append(Match(path, index, name))
    return _with_each_part_once(matches), unmatched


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


def _has_input(paths: Sequence[str]) -> bool:
    """A folder without files may be a missing mount or a failed job, unless it is marked done."""
    return any(
        not stat.S_ISDIR(mode) or os.path.exists(os.path.join(path, SUCCESS))
        for path, mode in _walk(paths, set())
    )


def _with_each_part_once(matches: list[Match]) -> list[Match]:
    """--local-output keeps a part in the folder of each of its reducers, in no useful order."""
    groups: dict[str, list[Match]] = {}
    for match in matches:
        groups.setdefault(_local_output_of(match.path) or match.path, []).append(match)
    return [match for group in groups.values() for match in _without_copies(group)]


def _local_output_of(path: str) -> str | None:
    if not PART.fullmatch(path.rpartition("/")[2]):
        return None
    parent, folder = os.path.split(os.path.dirname(os.path.abspath(path)))
    return parent if WORKER_FOLDER.fullmatch(folder) else None


def _without_copies(parts: list[Match]) -> list[Match]:
    if len(parts) == 1:
        return parts
    by_name: dict[str, list[Match]] = {}
    for part in parts:
        kept = by_name.setdefault(os.path.basename(part.path), [])
        with blaming(part.path):
            if not any(filecmp.cmp(part.path, other.path, shallow=False) for other in kept):
                kept.append(part)
    return [part for name in sorted(by_name) for part in by_name[name]]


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


def _walk(paths: Iterable[str], seen: set[Inode], files: bool = True) -> Iterator[tuple[str, int]]:
    """These paths and all below them, each with its mode.

    Those `seen` are left out, as links may form a loop.
    """
    for path in paths if files else filter(os.path.isdir, paths):
        with blaming(path):
            status = os.stat(path)
        identity = status.st_dev, status.st_ino
        if identity not in seen:
            seen.add(identity)
            yield path, status.st_mode
            if stat.S_ISDIR(status.st_mode):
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
