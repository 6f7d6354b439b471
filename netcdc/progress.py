"""How far a run has come. It is for showing, and nothing in netcdc depends on it."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    phase: str
    done: int = 0
    total: int = 1


ShowProgress = Callable[[Progress], None]


def ignore(step: Progress) -> None:
    pass


class Steps:
    """Shows the start of a phase at once, and each of its steps at `advance`."""

    def __init__(self, show: ShowProgress, phase: str, total: int) -> None:
        self._show, self._step = show, Progress(phase, 0, total)
        show(self._step)

    def advance(self) -> None:
        self._step = self._step._replace(done=self._step.done + 1)
        self._show(self._step)
