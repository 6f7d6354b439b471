"""A worker's folder in --local-output, among those of other workers and of earlier runs."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from netcdc.buffers import Bytes
from netcdc.jobs.files import OWN_PREFIX, SUCCESS
from netcdc.storage import outputs
from netcdc.storage.locks import LOCK
from netcdc.storage.outputs import OutputFolder


class LocalOutput:
    """All workers `stage`, then all `clear`, then all `commit`: old and new parts never meet.

    Nobody else may be able to reach the disk of a worker that is lost. So each takes the mark of
    success off the old output that it sees as it starts, and puts it back only if told to.
    """

    def __init__(self, parent: str, worker: int, overwrite: bool, run: str) -> None:
        self._parent, self._sizes = parent, dict[int, int]()
        outputs.refuse_other_layout(Path(parent).expanduser(), "--output")
        self._folder = OutputFolder(str(outputs.worker_folder(parent, worker)), overwrite, run)
        self._unmarked: list[Path] = []
        for folder in outputs.worker_folders(parent):
            with outputs.writing(folder), suppress(FileNotFoundError):
                if not overwrite:
                    outputs.require_empty(folder)
                (folder / SUCCESS).unlink()
                self._unmarked.append(folder)

    def keep_old(self) -> None:
        """The run has failed, so the old output stands, unless it has been cleared."""
        for folder in self._unmarked:
            with suppress(OSError):
                (folder / SUCCESS).touch()

    def stage(self, parts: Mapping[int, Sequence[Bytes]]) -> None:
        for function, blocks in parts.items():
            outputs.write_part(self._folder.staging, function, blocks)
            self._sizes[function] = sum(map(len, blocks))

    def clear(self, living: Collection[int]) -> None:
        """Remove every old part in sight. Workers that share a disk all do this at once."""
        self._unmarked = []
        in_use = {outputs.worker_folder(self._parent, worker) for worker in living}
        for folder in outputs.worker_folders(self._parent):
            with outputs.writing(folder), suppress(FileNotFoundError):
                for old in (folder / SUCCESS, *outputs.parts_in(folder)):
                    old.unlink(missing_ok=True)
                if folder not in in_use:
                    (folder / LOCK).unlink(missing_ok=True)
                    for staging in folder.glob(f"{OWN_PREFIX}*"):
                        shutil.rmtree(staging, ignore_errors=True)
                outputs.remove_if_empty(folder)

    def commit(self) -> None:
        self._folder.commit(self._sizes)

    def close(self) -> None:
        self._folder.close()
