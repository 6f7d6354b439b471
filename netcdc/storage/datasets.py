"""A kept dataset on a worker's disk.

DIR/worker-003/_ID/dataset.json   the description, which every seat has
DIR/worker-003/_ID/wave-00000     this seat's slices of one wave, end to end in order of file
DIR/worker-003/_ID/sample         only in the seats that hold file 0

The underscore keeps these from being read as input. `_ID` is named `_ID.new` until every worker has
all its slices on disk. One folder without that ending therefore proves that the dataset was whole.
"""

import errno
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from netcdc.buffers import Bytes, digest
from netcdc.errors import InputError, RunError
from netcdc.storage import description, outputs
from netcdc.storage.locks import locked

_DESCRIPTION, _SAMPLE, _NEW = "dataset.json", "sample", ".new"
_FOLDER = re.compile(r"_([0-9a-f]{16})(\.new)?")


class Holding(NamedTuple):
    """One seat of one dataset, as a worker finds it."""

    dataset: str
    seat: int
    committed: bool
    size: int  # The bytes of its waves.
    workers: int | None  # None if its description is missing or damaged.
    replaces: list[str]
    has_sample: bool


def holdings(parent: str) -> list[Holding]:
    """Those that this host can see. Workers on one host all see the same."""
    found = []
    for path, dataset, committed in _datasets_in(outputs.worker_folders(parent)):
        seat = int(path.parent.name.rpartition("-")[2])
        with suppress(FileNotFoundError):  # Another run is removing it.
            size = sum(wave.stat().st_size for wave in path.glob("wave-*"))
            holding = Holding(dataset, seat, committed, size, None, [], False)
            described = description.decode(_read(path / _DESCRIPTION), parent)
            if described and described.id == dataset:
                sampled = (path / _SAMPLE).is_file()
                holding = holding._replace(
                    workers=described.plan["workers"],
                    replaces=described.replaces,
                    has_sample=sampled and _digest(path / _SAMPLE) == described.sample_digest,
                )
            found.append(holding)
    return found


def current(found: Collection[Holding], parent: str) -> str | None:
    """The id of the dataset that was last placed whole. A host that was away has an older one."""
    whole = {holding.dataset for holding in found if holding.committed}
    replaced = {id for holding in found if holding.dataset in whole for id in holding.replaces}
    if len(latest := sorted(whole - replaced)) > 1:
        raise InputError(
            f"The workers have different datasets in {parent}: {' and '.join(latest)}. Remove the "
            "folders of the wrong one, or place the input again with --input and --overwrite."
        )
    return latest[0] if latest else None


def count_workers(parent: str) -> int | None:
    """Of the dataset that this host sees there, if any."""
    found = holdings(parent)
    id = current(found, parent)
    return next((each.workers for each in found if each.dataset == id and each.workers), None)


def read_description(parent: str, holding: Holding) -> bytes:
    return _read(Seat(parent, holding.seat, holding.dataset).path / _DESCRIPTION)


def read_sample(parent: str, holding: Holding) -> bytes:
    return _read(Seat(parent, holding.seat, holding.dataset).path / _SAMPLE)


class Seat:
    """One worker's folder of one dataset. Each file in it is replaced whole or not at all."""

    def __init__(self, parent: str, seat: int, dataset: str) -> None:
        self._parent, self._home = parent, outputs.worker_folder(parent, seat)
        self._committed = self._home / f"_{dataset}"
        self._new = self._home / f"_{dataset}{_NEW}"
        self._cleanup = ExitStack()
        self._is_described = False

    @property
    def path(self) -> Path:
        return self._new if self._new.is_dir() else self._committed

    def begin(self, spare: Collection[str]) -> None:
        """Start a new dataset, and clear away what interrupted placements left, but for `spare`."""
        with self._writing():
            if not self._home.parent.exists():
                self._cleanup.callback(outputs.remove_if_empty, self._home.parent)
            self._cleanup.callback(outputs.remove_if_empty, self._home)
            self._home.mkdir(parents=True, exist_ok=True)
            self._cleanup.enter_context(locked(self._home, "placement"))
            for path, dataset, committed in _datasets_in([self._home]):
                if not committed and dataset not in spare:
                    shutil.rmtree(path)
            self._new.mkdir()
            self._cleanup.callback(self._give_up)

    def write_wave(self, wave: int, slices: Sequence[Bytes]) -> None:
        self._write(_wave_name(wave), [each.data for each in slices])

    def read_wave(self, wave: int, entries: Sequence[tuple[int, int]]) -> list[Bytes | None]:
        """The slices that have these lengths and digests, and None for each that does not."""
        slices: list[Bytes | None] = [None] * len(entries)
        offset = 0
        with suppress(OSError), (self.path / _wave_name(wave)).open("rb") as file:
            for index, (length, expected) in enumerate(entries):
                data = np.empty(length, np.uint8)
                with suppress(OSError):  # A bad sector costs only its own slice.
                    file.seek(offset)
                    if file.readinto(data.data) == length and digest([data]) == expected:
                        slices[index] = data
                offset += length
        return slices

    def describe(self, text: bytes, sample: bytes | None) -> None:
        if sample is not None:
            self._write(_SAMPLE, [sample])
        self._write(_DESCRIPTION, [text])
        with self._writing():
            for folder in (self.path, self._home, self._home.parent):
                outputs.sync(folder)
        self._is_described = True

    def commit(self) -> None:
        with self._writing():
            if self._new.is_dir():
                self._new.rename(self._committed)
                outputs.sync(self._home)

    def remove(self, replaced: Collection[str]) -> None:
        """Remove these datasets wherever this host sees them. Its other workers do so too."""
        for path, dataset, _ in _datasets_in(outputs.worker_folders(self._parent)):
            if dataset in replaced:
                shutil.rmtree(path, ignore_errors=True)
                outputs.remove_if_empty(path.parent)

    def close(self) -> None:
        self._cleanup.close()

    def _give_up(self) -> None:
        """Once it is described, other seats may have been committed, and count on this one."""
        if not self._is_described:
            shutil.rmtree(self._new, ignore_errors=True)

    def _write(self, name: str, pieces: Sequence[bytes | memoryview]) -> None:
        partial = self.path / f".{name}.{os.getpid()}"
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.writelines(pieces)
                    outputs.make_durable(file)
                partial.replace(self.path / name)
            finally:
                partial.unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            remedy = "Make room there" if is_full else "Make it a folder that can be written to"
            raise RunError(
                f"Cannot write the dataset in {self._home}: {error.strerror}. "
                f"{remedy}, or choose another folder with --dataset."
            ) from None


def _datasets_in(homes: Sequence[Path]) -> Iterator[tuple[Path, str, bool]]:
    """Each dataset's folder, its id, and whether it is committed."""
    for home in homes:
        for path in sorted(home.glob("_*")):
            if name := _FOLDER.fullmatch(path.name):
                yield path, name[1], not name[2]


def _wave_name(wave: int) -> str:
    return f"wave-{wave:05d}"


def _read(path: Path) -> bytes:
    """A file that cannot be read is damaged like any other."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _digest(path: Path) -> int:
    return xxhash.xxh3_64_intdigest(_read(path))
