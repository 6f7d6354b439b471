"""Input that is given as a Python object."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netcdc.api.results import Dataset, Handle, Result
from netcdc.buffers import as_bytes
from netcdc.errors import InputError, RunError
from netcdc.jobs.formats import Array, Format, Records

OBJECTS = (np.ndarray, Result, Dataset)


def held_by(cluster: object | None, input: Result | Dataset) -> Handle | None:
    """Its handle, if this cluster's workers have it. A result can also be read from its files."""
    handle = input._handle
    if handle and handle.release.alive and handle.cluster is cluster:
        return handle
    if isinstance(input, Dataset):
        cause = "belongs to a Cluster, and only that one's `run` can read it"
        if not input._handle.release.alive:
            cause = "has been released"
        raise InputError(
            f"The dataset {cause}. Place the input again, "
            "or keep it across clusters with dataset=DIR."
        )
    if not input.parts:
        raise InputError(
            "The result was not fetched, and no worker of this run has it. "
            "Run both jobs on one Cluster, or the first without fetch=False."
        )
    return None


@contextmanager
def as_file(array: NDArray[Any], reads: Format, shared_fs: bool) -> Iterator[str]:
    """The array as it is now, in a file of the kind that the job reads."""
    _check_array(array, reads)
    if shared_fs:
        raise InputError("The workers cannot read an array themselves. Leave out shared_fs.")
    with tempfile.TemporaryDirectory(prefix="netcdc-") as folder:
        path = Path(folder, "array")
        try:
            with path.open("wb") as file:
                if isinstance(reads, Array):
                    np.save(file, array)
                else:
                    file.write(as_bytes(array).data)
        except OSError as error:
            cause = error.strerror or "the disk is full"
            raise RunError(f"Cannot copy the array to {folder}: {cause}. Set TMPDIR.") from None
        yield os.fspath(path)


def _check_array(array: NDArray[Any], reads: Format) -> None:
    described = f"The input array has {array.dtype} in shape {array.shape}"
    if isinstance(array, np.ma.MaskedArray):
        raise InputError("The input array has a mask, which would be lost. Use its .filled().")
    if isinstance(reads, Array):
        if array.ndim != 2 or array.dtype.kind not in "biufc":
            raise InputError(f"{described}. Array() needs numbers in two dimensions.")
    elif isinstance(reads, Records):
        row = array.itemsize * int(np.prod(array.shape[1:]))
        is_flat_bytes = array.ndim == 1 and array.dtype == np.uint8
        if array.dtype.hasobject or not array.ndim or not (row == reads.size or is_flat_bytes):
            raise InputError(f"{described}. {reads} needs rows of {reads.size} bytes.")
    else:
        raise InputError(f"{described}, but {reads} is text. Read it as Array() or Records(size).")
