"""An output folder that holds either the old output or the whole new one."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from netcdc.buffers import Bytes
from netcdc.errors import InputError, RunError

SUCCESS = "_SUCCESS"
_STAGING = ".netcdc-partial-"
_PART = re.compile(r"part-\d{5,}")


def part_name(function: int) -> str:
    return f"part-{function:05d}"


def parts_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _PART.fullmatch(path.name))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write the output {path}: {error.strerror}.") from None


@contextmanager
def open_part(staging: Path, function: int) -> Iterator[IO[bytes]]:
    path = staging / part_name(function)
    with _writing(path):
        # A new file, in case a worker that was given up is still writing to the old one.
        path.unlink(missing_ok=True)
        with path.open("xb") as file:
            yield file


def write_part(staging: Path, function: int, blocks: Iterable[Bytes]) -> None:
    with open_part(staging, function) as file:
        file.writelines(block.data for block in blocks)
        make_durable(file)


def make_durable(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


class OutputFolder:
    """Parts are written to `staging`, and take their places only at `commit`."""

    def __init__(self, path: str, overwrite: bool) -> None:
        self.path = Path(path).absolute()
        self.staging = self.path / f"{_STAGING}{secrets.token_hex(4)}"
        self._made = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not overwrite and any(not n.startswith(_STAGING) for n in os.listdir(self.path)):
                raise InputError(
                    f"The output folder {path} is not empty. Choose another, or add --overwrite."
                )
            self.staging.mkdir()
        except OSError as error:
            raise InputError(f"Cannot use {path} as the output folder: {error.strerror}.") from None

    def commit(self, sizes: Mapping[int, int]) -> None:
        """`sizes` has each function's, because other hosts may have written the parts."""
        with _writing(self.path):
            for function, size in sizes.items():
                if (self.staging / part_name(function)).stat().st_size != size:
                    raise RunError(f"{part_name(function)} is not whole in {self.path}. Run again.")
            (self.path / SUCCESS).unlink(missing_ok=True)
            for old in parts_in(self.path):
                old.unlink()
            for part in parts_in(self.staging):
                part.rename(self.path / part.name)
            for abandoned in self.path.glob(f"{_STAGING}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            (self.path / SUCCESS).touch()

    def close(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        if self._made:
            with suppress(OSError):  # It stays unless it is empty.
                self.path.rmdir()
