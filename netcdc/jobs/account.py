"""The account of the input: which files there are, how long each is, and which workers have which.

With --local-input each worker lists what it sees, and `settle` makes one account of the listings.
Files that share an identity are one. Separate files on separate workers that have the same name
and content may be copies or may each count, and only the user knows. A file that is the beginning
of another counts as the same content, since one growing file is seen at several lengths.

Nothing here reads a file: `digests_needed` says which contents must be compared.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations
from posixpath import basename
from typing import NamedTuple, TypeVar

import msgpack

from netcdc.errors import InputError
from netcdc.report import InputFilesRow

HEAD_BYTES = 4096
# Heads only rule out pairs of files. Where these bits agree by chance, full digests decide.
_HEAD_BITS_SENT = 0xFFFF


class Listed(NamedTuple):
    """A file as one worker sees it."""

    path: str
    pattern: int
    name: str  # The path below the fixed beginning of that pattern.
    length: int | None  # None for a pipe.
    growing: bool
    head: int  # A digest of the first HEAD_BYTES.
    identities: Sequence[str]


def pack_listing(listing: Sequence[Listed]) -> bytes:
    """By column, where neighbours are much alike and compress to a fraction of their size."""
    columns = {name: [getattr(file, name) for file in listing] for name in Listed._fields}
    columns["head"] = [head & _HEAD_BITS_SENT for head in columns["head"]]
    return zlib.compress(msgpack.packb(list(columns.values())), 2)


def unpack_listing(packed: bytes) -> list[Listed]:
    columns = msgpack.unpackb(zlib.decompress(packed), use_list=False)
    return list(map(Listed._make, zip(*columns, strict=True)))


class Copy(NamedTuple):
    worker: int
    position: int  # In that worker's listing.


@dataclass(frozen=True)
class File:
    path: str  # On the first worker that has it.
    length: int | None  # At first look. None for a pipe.
    growing: bool  # If so, a last record that is not whole is left out.
    copies: tuple[Copy, ...]  # In the order of the workers. Empty if only the coordinator has it.

    @property
    def workers(self) -> tuple[int, ...]:
        return tuple(copy.worker for copy in self.copies)


@dataclass(frozen=True)
class Account:
    files: tuple[File, ...]

    def by_workers(self) -> dict[tuple[int, ...], list[File]]:
        """The files, grouped by the workers that have them."""
        return _grouped(self.files, lambda file: file.workers)

    def summary(self) -> list[InputFilesRow]:
        return [
            {
                "workers": list(workers),
                "files": len(files),
                "bytes": sum(file.length or 0 for file in files),
            }
            for workers, files in self.by_workers().items()
        ]


Listings = Sequence[Sequence[Listed]]  # By worker.
Digests = Mapping[tuple[Copy, int], str]  # Of that many bytes at the beginning of a copy.


def digests_needed(listings: Listings, duplicates: str | None) -> dict[Copy, list[int]]:
    """The copies that could be duplicates, each with the lengths at which to digest it."""
    if duplicates == "distinct" or _one_sees_all(listings):
        return {}
    files, needed = _join_identical(listings), defaultdict(set)
    for namesakes in _namesakes(files, listings):
        for longer, shorter in combinations(namesakes, 2):
            if _could_begin(longer, shorter, listings):
                needed[longer.copies[0]].add(_length(shorter))
                needed[shorter.copies[0]].add(_length(shorter))
    for alike in _look_alikes(files, listings):
        if _two_apart(alike):
            for file in alike:
                needed[file.copies[0]].add(_length(file))
    return {copy: sorted(lengths) for copy, lengths in needed.items()}


def settle(listings: Listings, digests: Digests, duplicates: str | None) -> Account:
    files = _join_identical(listings)
    if duplicates != "distinct" and not _one_sees_all(listings):
        files = _join_replicas(files, listings, digests, duplicates == "replicas")
    return Account(tuple(files))


def _one_sees_all(listings: Listings) -> bool:
    """Then no two files are apart, and none can be a duplicate."""
    seen = {file.identities[0] for file in max(listings, key=len)}
    return all(file.identities[0] in seen for listing in listings for file in listing)


def _join_identical(listings: Listings) -> list[File]:
    """One file for all the copies that are linked by shared identities."""
    leaders: dict[str, str] = {}

    def leader(identity: str) -> str:
        while (above := leaders.setdefault(identity, identity)) != identity:
            identity = above
        return identity

    for file in chain.from_iterable(listings):
        for identity in file.identities[1:]:
            leaders[leader(identity)] = leader(file.identities[0])
    linked = defaultdict(list)
    for worker, listing in enumerate(listings):
        for position, file in enumerate(listing):
            linked[leader(file.identities[0])].append(Copy(worker, position))
    return [_one_file(copies, listings) for copies in linked.values()]


def _one_file(copies: list[Copy], listings: Listings) -> File:
    seen = [listings[worker][position] for worker, position in copies]
    if seen[0].length is None:  # Two readers of a pipe would cut each other's records.
        return File(seen[0].path, None, False, (copies[0],))
    lengths = {file.length or 0 for file in seen}
    growing = len(lengths) > 1 or any(file.growing for file in seen)
    one_each = {copy.worker: copy for copy in copies}
    return File(seen[0].path, min(lengths), growing, tuple(one_each.values()))


def _join_replicas(
    files: list[File], listings: Listings, digests: Digests, allowed: bool
) -> list[File]:
    kept = {file.copies[0]: file for file in files}

    def digest(file: File, length: int) -> str | None:
        return digests.get((file.copies[0], length))

    def begins(longer: File, shorter: File) -> bool:
        whole = digest(shorter, _length(shorter))
        return bool(whole) and _apart(longer, shorter) and digest(longer, _length(shorter)) == whole

    for namesakes in _namesakes(files, listings):
        for index, file in enumerate(namesakes):
            others = (other for other in namesakes[:index] if other.copies[0] in kept)
            if (original := next((o for o in others if begins(o, file)), None)) is None:
                continue
            if not allowed:
                raise _undecided(original, file, _ASK)
            del kept[file.copies[0]]
            if file.length == original.length:  # A copy that lags behind cannot help to read it.
                joined = kept[original.copies[0]]
                copies = tuple(sorted(dict(file.copies + joined.copies).items()))
                kept[original.copies[0]] = replace(
                    joined,
                    growing=joined.growing or file.growing,
                    copies=tuple(Copy(*pair) for pair in copies),
                )
    # What is still alike lies in other subfolders, and nothing says which goes with which.
    for alike in _look_alikes([file for file in files if file.copies[0] in kept], listings):
        for content, same in _grouped(alike, lambda file: digest(file, _length(file))).items():
            if content and (pair := _two_apart([kept[file.copies[0]] for file in same])):
                raise _undecided(*pair, _ALIGN if allowed else _ASK)
    return list(kept.values())


def _namesakes(files: Iterable[File], listings: Listings) -> Iterator[list[File]]:
    """The files of each name, longest first. A worker has at most one of them.

    Folders are no part of a name, because they differ between hosts. Only where a worker has
    several files of one name, as in `day=1/part-0` and `day=2/part-0`, do subfolders count.
    """
    repeated = {
        name
        for listing in listings
        for name, count in Counter(basename(file.name) for file in listing).items()
        if count > 1
    }

    def name(file: File) -> Hashable:
        listed = _listed(file, listings)
        last = basename(listed.name)
        return (listed.pattern, listed.name) if last in repeated else last

    for group in _grouped(filter(_length, files), name).values():
        yield sorted(group, key=_length, reverse=True)


def _look_alikes(files: Iterable[File], listings: Listings) -> Iterable[list[File]]:
    """The files with one name, length and beginning, in whatever subfolder."""

    def looks(file: File) -> Hashable:
        listed = _listed(file, listings)
        return basename(listed.name), file.length, listed.head

    return _grouped(filter(_length, files), looks).values()


def _could_begin(longer: File, shorter: File, listings: Listings) -> bool:
    same_head = _listed(longer, listings).head == _listed(shorter, listings).head
    return _apart(longer, shorter) and (same_head or _length(shorter) < HEAD_BYTES)


def _apart(one: File, other: File) -> bool:
    """A worker that has both knows them to be two files."""
    return set(one.workers).isdisjoint(other.workers)


def _two_apart(files: Iterable[File]) -> tuple[File, File] | None:
    by_workers = {file.workers: file for file in files}
    return next((pair for pair in combinations(by_workers.values(), 2) if _apart(*pair)), None)


_ASK = "Add --duplicates replicas if such files are one, or --duplicates distinct if each counts."
_ALIGN = (
    "They lie in different subfolders, so --duplicates replicas cannot pair them. Name the folder "
    "that is the same on every worker, or use --duplicates distinct if each counts."
)


def _undecided(longer: File, shorter: File, remedy: str) -> InputError:
    def where(file: File) -> str:
        workers = "workers" if len(file.workers) > 1 else "worker"
        return f"{file.path} on {workers} {', '.join(map(str, file.workers))}"

    same = "has the same name and content as"
    if longer.length != shorter.length:
        same = "has the same name as, and is the beginning of,"
    return InputError(f"The input {where(shorter)} {same} {where(longer)}. {remedy}")


def _listed(file: File, listings: Listings) -> Listed:
    worker, position = file.copies[0]
    return listings[worker][position]


def _length(file: File) -> int:
    return file.length or 0


_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def _grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
