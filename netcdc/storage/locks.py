"""One writer in a folder at a time, also on a network file system.

sshfs, and NFS mounted with `nolock`, keep `flock` to one host. Making a new file is exclusive on
all of them, so the lock is a file. `flock` only shows whether the maker of such a file has died.
"""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from netcdc.errors import InputError
from netcdc.jobs import mounts
from netcdc.jobs.files import OWN_PREFIX

LOCK = f"{OWN_PREFIX}lock"


@contextmanager
def locked(folder: Path, writer: str) -> Iterator[None]:
    """`writer` says in the refusal what kind of thing has the lock, like "run"."""
    path, scope = folder / LOCK, _scope(folder)
    while (descriptor := _make(path)) is None:
        if (descriptor := _take_over(path, scope, writer)) is not None:
            break
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # A rival may be having a look.
        except OSError:
            scope = "unlocked"
        os.ftruncate(descriptor, 0)
        os.pwrite(descriptor, f"{scope}\n{socket.gethostname()}, pid {os.getpid()}".encode(), 0)
        os.fsync(descriptor)
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


def _scope(folder: Path) -> str:
    """Processes with the same scope see each other's `flock`."""
    device = folder.stat().st_dev
    if mounts.read_mounts().get(device, mounts.UNKNOWN).is_local:
        return "local"
    return f"{mounts.boot_id()} {device}"


def _make(path: Path) -> int | None:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return None


def _take_over(path: Path, scope: str, writer: str) -> int | None:
    """The lock of a maker that has provably died, or None if the lock has gone meanwhile."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None
    with open(descriptor, "r+b", buffering=0) as file:
        remedy, is_free = f"If it has ended, delete {path}.", False
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            remedy = "Choose another, or wait."
        except OSError:
            pass  # This file system has no locks.
        theirs, _, maker = file.read(1024).decode(errors="replace").partition("\n")
        if not (is_free and theirs == scope):
            where = f" ({maker})" if maker else ""
            raise InputError(f"Another {writer} is writing to {path.parent}{where}. {remedy}")
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return os.dup(descriptor)
        return None
