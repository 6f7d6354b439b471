"""An output folder that holds either the old output or the whole new one."""

import errno
import fcntl
import os
import re
import secrets
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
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
    """Parts are written to `staging`, and take their places only at `commit`.

    The folder is locked until `close`, so any other staging folder in it is that of a dead run.
    """

    def __init__(self, path: str, overwrite: bool) -> None:
        self.path = Path(path).absolute()
        self.staging = self.path / f"{_STAGING}{secrets.token_hex(4)}"
        try:
            with ExitStack() as stack:
                made = not self.path.exists()
                self.path.mkdir(parents=True, exist_ok=True)
                self._descriptor = stack.enter_context(_locked(self.path))
                if made:
                    stack.callback(_remove_if_empty, self.path)
                if not overwrite and any(not n.startswith(_STAGING) for n in os.listdir(self.path)):
                    raise InputError(
                        f"The output folder {path} is not empty. "
                        "Choose another, or add --overwrite."
                    )
                self.staging.mkdir()
                stack.callback(shutil.rmtree, self.staging, ignore_errors=True)
                # An interrupt can come before the folder has an owner to close it.
                self.close = weakref.finalize(self, stack.pop_all().close)
        except BlockingIOError:
            raise InputError(
                f"Another run is writing to the output folder {path}. Choose another, or wait."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot use {path} as the output folder: {error.strerror}.") from None

    def commit(self, sizes: Mapping[int, int]) -> None:
        """`sizes` has each function's, because other hosts may have written the parts."""
        with _writing(self.path):
            for function, size in sizes.items():
                if (self.staging / part_name(function)).stat().st_size != size:
                    raise RunError(f"{part_name(function)} is not whole in {self.path}. Run again.")
            # Each step is on disk before the next, so that a crash cannot leave a false mark.
            (self.path / SUCCESS).unlink(missing_ok=True)
            self._sync()
            for old in parts_in(self.path):
                old.unlink()
            for part in parts_in(self.staging):
                part.rename(self.path / part.name)
            for abandoned in self.path.glob(f"{_STAGING}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            self._sync()
            (self.path / SUCCESS).touch()
            self._sync()

    def _sync(self) -> None:
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
                raise


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked process may have the descriptor too.
        os.close(descriptor)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
