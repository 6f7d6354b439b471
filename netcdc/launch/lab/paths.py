"""A run's paths, as the hosts of a lab need them."""

import os
from dataclasses import replace
from os.path import abspath, realpath
from pathlib import Path

from netcdc.config import Config, python_file


def with_absolute_paths(config: Config) -> Config:
    """Workers resolve these paths themselves, and a container has another current folder."""
    patterns = tuple(abspath(os.path.expanduser(pattern)) for pattern in config.local_input)
    folders = config.local_output, config.dataset, config.spill
    output, dataset, spill = (path and abspath(os.path.expanduser(path)) for path in folders)
    return replace(config, local_input=patterns, local_output=output, dataset=dataset, spill=spill)


def shared_folders(config: Config) -> list[Path]:
    """The folders that hosts with file systems of their own must share with this one."""
    named = [*config.input, *config.local_input, config.output, config.local_output]
    named += [config.dataset, config.spill]
    if config.job and python_file(config.job):
        named.append(config.job)
    paths = (
        Path(find(os.path.expanduser(name)))
        for name in filter(None, named)
        for find in (abspath, realpath)  # A link needs its target.
    )
    return sorted({next(p for p in (path, *path.parents) if p.is_dir()) for path in paths})
