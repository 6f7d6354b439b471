"""An output folder that holds either the old output or the whole new one."""

import errno
import os
import secrets
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from netcdc.buffers import Bytes
from netcdc.errors import InputError, RunError
from netcdc.jobs.files import OWN_PREFIX, PART, SUCCESS, WORKER_FOLDER
from netcdc.storage.locks import locked

_STAGING = f"{OWN_PREFIX}partial-"


def part_name(function: int) -> str:
    return f"part-{function:05d}"


def staging_name(run: str) -> str:
    return f"{_STAGING}{run}"


def is_part(name: str) -> bool:
    return bool(PART.fullmatch(name))


def parts_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_part(path.name))


def worker_folder(parent: str, worker: int) -> Path:
    return Path(parent, f"worker-{worker:03d}").expanduser()


def is_worker_folder(path: Path) -> bool:
    return bool(WORKER_FOLDER.fullmatch(path.name))


def worker_folders(parent: str) -> list[Path]:
    """Those of --local-output that this host can see."""
    found = Path(parent).expanduser().glob("worker-*")
    return sorted(path for path in found if is_worker_folder(path) and path.is_dir())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write the output {path}: {error.strerror}.") from None


@contextmanager
def open_part(staging: Path, function: int) -> Iterator[IO[bytes]]:
    path = staging / part_name(function)
    with writing(path):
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

    def __init__(
        self, path: str, overwrite: bool, run: str | None = None, durable: bool = True
    ) -> None:
        self.durable = durable  # False for a temporary folder, which need not outlast a crash.
        self.path = Path(path).absolute()
        self.staging = self.path / staging_name(run or secrets.token_hex(4))
        try:
            with ExitStack() as stack:
                made = not self.path.exists()
                self.path.mkdir(parents=True, exist_ok=True)
                if made:
                    stack.callback(remove_if_empty, self.path)
                stack.enter_context(locked(self.path, "run"))
                if not overwrite:
                    require_empty(self.path)
                for folder in worker_folders(path):
                    refuse_other_layout(folder, "--local-output")
                self.staging.mkdir()
                stack.callback(shutil.rmtree, self.staging, ignore_errors=True)
                # An interrupt can come before the folder has an owner to close it.
                self.close = weakref.finalize(self, stack.pop_all().close)
        except OSError as error:
            raise InputError(f"Cannot use {path} as the output folder: {error.strerror}.") from None

    def commit(self, sizes: Mapping[int, int]) -> None:
        """`sizes` has each function's, because other hosts may have written the parts."""
        with writing(self.path):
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
        if self.durable:
            sync(self.path)


def require_empty(folder: Path) -> None:
    if any(not name.startswith(OWN_PREFIX) for name in os.listdir(folder)):
        raise InputError(
            f"The output folder {folder} is not empty. Choose another, or add --overwrite."
        )


def refuse_other_layout(folder: Path, option: str) -> None:
    """--overwrite would leave the parts that the other kind of output put there."""
    if folder.is_dir() and parts_in(folder):
        raise InputError(
            f"{folder} holds the parts of an earlier {option}. "
            "Remove them, or choose another folder."
        )


def sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
