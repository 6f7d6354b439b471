"""Keeping a run from reading what it, or the same command before it, writes."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.jobs.files import Inode, blaming, inode
from netcdc.storage import outputs


@dataclass(frozen=True)
class OwnOutput:
    """Where a run writes. Any host can hold its files against this."""

    run: str  # Names the staging folder in each of its output folders.
    output: str | None
    local_output: str | None
    report: str | None
    pcap: str | None

    @classmethod
    def of(cls, config: Config) -> Self:
        run = secrets.token_hex(4)
        return cls(run, config.output, config.local_output, config.report, config.pcap)

    def refuse_as_input(self, paths: Sequence[str]) -> None:
        """Inodes see through links, and the staging folder through another mount of the output."""
        options: dict[Inode, str] = {}
        for option, written in self._written():
            with suppress(OSError):
                options[inode(written)] = option
        is_marked = cache(self._is_marked)
        for path in paths:
            with blaming(path):
                option = options.get(inode(path), "") if options else ""
            if option in ("--report", "--pcap"):
                raise InputError(f"{option} {path} is a file that the run reads. Name another.")
            target = os.path.realpath(path) if os.path.islink(path) else path
            folder, name = os.path.split(target)
            if option or (outputs.is_part(name) and is_marked(folder)):
                raise InputError(
                    f"The input includes the earlier output {path}, which this run would replace. "
                    "Move that out of the input, and choose an output folder outside it."
                )

    def _written(self) -> Iterator[tuple[str, Path]]:
        for option, file in (("--report", self.report), ("--pcap", self.pcap)):
            if file and os.path.isfile(file):
                yield option, Path(file)
        folders = outputs.worker_folders(self.local_output) if self.local_output else []
        for folder in [*folders, *map(Path, filter(None, [self.output]))]:
            with suppress(OSError):
                yield from (("--output", part) for part in outputs.parts_in(folder))

    def _is_marked(self, path: str) -> bool:
        folder = Path(os.path.realpath(path))
        folders = [folder]
        if outputs.is_worker_folder(folder):  # Perhaps that of a worker which this run lacks.
            parent = str(folder.parent)
            # A network mount may list the folders as they were a while ago.
            folders = [outputs.worker_folder(parent, 0), *outputs.worker_folders(parent)]
        return any(os.path.exists(each / outputs.staging_name(self.run)) for each in folders)
