"""The run report, and its file."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from netcdc.errors import InputError

FORMAT = "netcdc-report/1"

Report = dict[str, Any]


def write_report(report: Report, path: str | os.PathLike[str]) -> None:
    """Write it whole or not at all."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(report, indent=1) + "\n"
        if (path.exists() and not path.is_file()) or path.is_symlink():  # Such as /dev/stdout.
            path.write_text(text)
        else:
            partial.write_text(text)
            partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise InputError(f"Cannot write the report {path}: {error.strerror}.") from None


def check_writable(path: str) -> None:
    """Find out before a run, and not after it, that its report has nowhere to go."""
    nearest = next(p for p in (Path(path).absolute(), *Path(path).absolute().parents) if p.exists())
    if Path(path).is_dir():
        raise InputError(f"The report {path} is a folder. Name a file.")
    if not os.access(nearest, os.W_OK) or not (Path(path).exists() or nearest.is_dir()):
        raise InputError(f"Cannot write the report {path}. Choose a folder that you can write to.")


def wire_total(report: Report) -> int:
    """Every byte that the ledger counted: the figure to hold against the kernel's."""
    counts = report["bytes"]
    return int(
        counts["shuffle"]["wire"] + counts["placement"] + counts["output"] + counts["control"]
    )
