"""What a worker tells the coordinator about itself on joining."""

import os
import platform
import socket
from collections.abc import Mapping
from typing import NamedTuple

from netcdc import __version__


class Greeting(NamedTuple):
    netcdc: str  # First in every version, so that a mismatch can be named.
    python: str
    machine: str
    pid: int
    wish: int | None  # The worker that it asks to be.
    badge: str  # Its pulse shows the same one.
    platform: Mapping[str, str] = {}  # From `platforms`. It needs numpy, so only workers add it.

    @classmethod
    def of_this_process(cls, index: int | None = None) -> "Greeting":
        badge = os.urandom(8).hex()
        return cls(
            __version__, platform.python_version(), socket.gethostname(), os.getpid(), index, badge
        )

    def mismatch(self) -> str | None:
        """Why a worker that sent this cannot work for this process, if it cannot."""
        mine = platform.python_version()
        if self.netcdc != __version__:
            return f"has netcdc {self.netcdc}, not {__version__}. Install the same version there"
        if self.python.split(".")[:2] != mine.split(".")[:2]:  # Jobs travel as bytecode.
            return f"runs Python {self.python}, not {mine}. Use the same minor version there"
        return None
