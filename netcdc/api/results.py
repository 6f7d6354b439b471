"""What a run and a placement give back."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netcdc.errors import InputError
from netcdc.jobs.keyvalue.output import read_line
from netcdc.report import Report


class Handle:
    """Names data on a cluster's workers. They let go of it at `release`, or when this is gone."""

    def __init__(self, cluster: object, held: int, release: Callable[[int], None]) -> None:
        self.cluster, self.held = cluster, held
        self.release = weakref.finalize(self, release, held)
        self.release.atexit = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Input that lies on a cluster's workers, ready for any job that reads its format."""

    report: Report = field(repr=False)  # Of placing it: a run report that has no rounds.
    size: int  # In bytes, of one copy.
    _handle: Handle = field(repr=False)

    def release(self) -> None:
        """Free the workers' memory now. What is kept in a folder stays there."""
        self._handle.release()


@dataclass(frozen=True)
class Result:
    report: Report = field(repr=False)  # It would fill a notebook's screen.
    parts: list[Path]  # One file for each function. Empty if the output was not fetched.
    _handle: Handle | None = field(default=None, repr=False, compare=False)

    @property
    def outputs(self) -> list[bytes]:
        return [part.read_bytes() for part in self._fetched()]

    def lines(self) -> Iterator[str]:
        """The lines of a text output, without their ends."""
        for part in self._fetched():
            with part.open(encoding="utf-8", newline="\n") as file:
                try:
                    yield from (line.removesuffix("\n") for line in file)
                except UnicodeDecodeError:
                    raise self._is_not("text", "outputs") from None

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        """The output of a key/value job. Keys that were tuples are tuples again."""
        for line in self.lines():
            try:
                pair = read_line(line)
            except ValueError:
                raise self._is_not("JSON keys and values", "lines()") from None
            yield pair

    def _fetched(self) -> list[Path]:
        if not self.parts:
            raise InputError("The output was not fetched. Run without fetch=False or local_output.")
        return self.parts

    def _is_not(self, kind: str, remedy: str) -> InputError:
        return InputError(f"The output of {self.report['job']} is not {kind}. Use .{remedy}.")
