"""The namespace lab: hosts differ from this machine in their network alone."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from netcdc.errors import NetworkError
from netcdc.lab import tools
from netcdc.lab.lab import Lab, Place, keep_running, wire
from netcdc.lab.messages import Up
from netcdc.lab.network import Network
from netcdc.pipes import Pipe

_PYTHON = (sys.executable, "-P")  # -P: files in the current folder must not replace modules.
_NO_USER_NAMESPACES = (
    "The lab could not start in a user namespace. Allow them (sysctl user.max_user_namespaces=1000,"
    " and on Ubuntu kernel.apparmor_restrict_unprivileged_userns=0), run as root,"
    " or use --lab docker."
)


@dataclass(frozen=True)
class NetnsLab(Lab):
    switch_pid: int
    has_user_namespace: bool

    @property
    def python(self) -> list[str]:
        return list(_PYTHON)

    def enter(self, place: Place, variables: Iterable[str], options: dict[str, Any]) -> list[str]:
        switch = f"/proc/{self.switch_pid}/ns"
        net = self.namespaces[place] if isinstance(place, int) else f"{switch}/net"
        user = [f"--user={switch}/user", "--preserve-credentials"] * self.has_user_namespace
        # nsenter does not fork for these, so the program keeps the pid that Popen saw.
        return [tools.find("nsenter"), *user, f"--net={net}", "--"]

    def _tool(self, name: str) -> str:
        return tools.find(name)


@contextmanager
def open_netns_lab(network: Network) -> Iterator[NetnsLab]:
    if sys.platform != "linux":
        raise NetworkError("The netns lab needs Linux. Use --lab docker.")
    is_user = os.geteuid() != 0
    become_root = [tools.find("unshare"), "--user", "--map-root-user"] if is_user else []
    with keep_running([*become_root, *_PYTHON, "-m", "netcdc.lab.switch"]) as switch:
        failure = _NO_USER_NAMESPACES if is_user else "The lab's switch did not start."
        Pipe.to_child(switch).expect(Up, NetworkError(failure))
        yield NetnsLab(network, wire(switch, network), switch.pid, is_user)
