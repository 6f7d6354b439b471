"""How far a run has come."""

from typing import NamedTuple

JOINED = "connecting workers"  # The first phase in which every worker is there.


class Progress(NamedTuple):
    phase: str
    done: int = 0
    total: int = 1
