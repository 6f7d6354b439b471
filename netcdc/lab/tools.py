"""The system programs that a lab is built with."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence

from netcdc.errors import NetworkError

_PACKAGES = {
    "docker": "Docker, or use --lab netns",
    "ip": "iproute2",
    "tc": "iproute2",
    "bridge": "iproute2",
    "nft": "nftables",
    "nsenter": "util-linux",
    "unshare": "util-linux",
}
_SYSTEM_FOLDERS = ["/usr/sbin", "/sbin"]  # An ordinary user's PATH often lacks them.


def find(tool: str) -> str:
    path = shutil.which(tool, path=os.pathsep.join(os.get_exec_path() + _SYSTEM_FOLDERS))
    if path is None:
        raise NetworkError(f"The lab needs the program {tool}. Install {_PACKAGES[tool]}.")
    return path


def run_script(tool: str, lines: Iterable[str], enter: Sequence[str] = ()) -> str:
    """Give `lines` to one run of `tool`, under the command `enter`, and return its output."""
    argv = [*enter, find(tool), "-f" if tool == "nft" else "-batch", "-"]
    done = subprocess.run(argv, input="\n".join(lines) + "\n", capture_output=True, text=True)
    if done.returncode:
        raise NetworkError(
            f"The lab's {tool} command failed: {' '.join(done.stderr.split())}. The kernel needs"
            " the modules veth, bridge, ifb, sch_tbf, sch_ingress, cls_u32, act_mirred and"
            " nf_tables; load any that is missing with modprobe."
        )
    return done.stdout
