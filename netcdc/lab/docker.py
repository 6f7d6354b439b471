"""The Docker lab: a container for each host and one for the switch, on no Docker network.

All share the switch's process namespace. So the switch can reach the hosts' network namespaces to
wire them, and when it ends, the kernel ends them too.
"""

import os
import secrets
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netcdc import __version__
from netcdc.errors import InputError, NetworkError
from netcdc.lab import tools
from netcdc.lab.lab import SWITCH, Lab, Place, keep_running, stop, wire
from netcdc.lab.messages import Pid, Up
from netcdc.lab.network import Network
from netcdc.pipes import Pipe

_PYTHON = ("python3", "-P")
_HOST_SCRIPT = 'echo "netcdc-pid [$$]"; read _'  # It says `Pid`, and ends at `Stop`.
_ENGINE_SECONDS = 30  # Docker Desktop may have to wake its machine.
_NEEDED_BY_IMAGE = ("/bin", "/etc", "/lib", "/sbin", "/usr/bin", "/usr/local/lib", "/opt/netcdc")


@dataclass(frozen=True)
class DockerLab(Lab):
    name: str
    folders: Sequence[str]

    @property
    def python(self) -> list[str]:
        return list(_PYTHON)

    def enter(self, place: Place, variables: Iterable[str], options: dict[str, Any]) -> list[str]:
        # A name without a value makes the client take the value from its own environment.
        flags = [f"--env={name}" for name in variables]
        if "stdin" in options:  # The client would otherwise swallow input that is not meant for it.
            flags.append("--interactive")
            if options == {"stdin": None} and os.isatty(0) and os.isatty(1):
                flags.append("--tty")
        asked = options.pop("cwd", None)
        folder = Path(asked or ".").absolute()
        if asked or any(map(folder.is_relative_to, self.folders)):
            flags.append(f"--workdir={folder}")
        return [tools.find("docker"), "exec", *flags, f"{self.name}-{place}"]

    def _tool(self, name: str) -> str:
        return name


def engine_version() -> str:
    ask = [tools.find("docker"), "version", "--format={{.Server.Version}}"]
    try:
        answer = subprocess.run(ask, capture_output=True, text=True, timeout=_ENGINE_SECONDS)
        if not answer.returncode:
            return answer.stdout.strip()
        trouble = " ".join(answer.stderr.split()).rstrip(".")
    except subprocess.TimeoutExpired:
        trouble = f"it was silent for {_ENGINE_SECONDS} s"
    raise NetworkError(
        f"No Docker engine answers: {trouble}. "
        "Start the engine and join the group docker, or use --lab netns."
    )


def prepare_image(image: str | None) -> str:
    """Check that an engine answers, and return `image` or else one built from this netcdc."""
    from netcdc.lab.image import build_image  # Slow to import, and the namespace lab needs none.

    engine_version()
    return image or build_image()


def _caller() -> str:
    """The user that programs must run as, for their files to be the caller's."""
    query = [tools.find("docker"), "info", "--format={{.SecurityOptions}}"]
    is_rootless = b"name=rootless" in subprocess.run(query, capture_output=True).stdout
    return "0:0" if is_rootless else f"{os.getuid()}:{os.getgid()}"


def _mount(folder: str) -> str:
    if not os.path.exists(folder):
        raise InputError(f"The lab cannot share {folder}, which does not exist.")
    if any(Path(needed).is_relative_to(folder) for needed in _NEEDED_BY_IMAGE):
        raise InputError(f"Sharing {folder} would hide the image's own files. Use a subfolder.")
    quoted = folder.replace('"', '""')  # Docker reads this option as CSV.
    return f'--mount=type=bind,"source={quoted}","target={quoted}"'


@contextmanager
def open_docker_lab(
    network: Network, paths: Sequence[Path], image: str | None
) -> Iterator[DockerLab]:
    folders = sorted(set(map(os.path.abspath, paths)))
    mounts = list(map(_mount, folders))
    image = prepare_image(image)
    name = f"netcdc-{secrets.token_hex(4)}"
    failure = NetworkError(
        f"A container of the lab did not start from {image}. See Docker's reason above; "
        f"if there is none, the image has another netcdc than {__version__}."
    )

    def container(place: Place, flags: Sequence[str], program: str, *arguments: str) -> list[str]:
        return [
            tools.find("docker"), "run", "--rm", "--interactive", "--network=none",
            "--log-driver=none", "--label=netcdc.lab", f"--name={name}-{place}",
            "--env=HOME=/tmp", "--workdir=/tmp", *mounts, *flags,
            f"--entrypoint={program}", "--", image, *arguments,
        ]  # fmt: skip

    # SYS_ADMIN and SYS_PTRACE let the switch enter the hosts' network namespaces.
    as_switch = ["--user=0", "--cap-add=NET_ADMIN", "--cap-add=SYS_ADMIN", "--cap-add=SYS_PTRACE"]
    as_host = [f"--user={_caller()}", f"--pid=container:{name}-{SWITCH}"]
    with ExitStack() as stack:
        switch = stack.enter_context(
            keep_running(container(SWITCH, as_switch, *_PYTHON, "-m", "netcdc.lab.switch"))
        )
        Pipe.to_child(switch).expect(Up, failure)
        hosts = [
            stack.enter_context(keep_running(container(h, as_host, "sh", "-c", _HOST_SCRIPT)))
            for h in network.hosts
        ]
        stack.callback(stop, switch)  # First, so that the hosts all end at once.
        pids = [Pipe.to_child(host).expect(Pid, failure).pid for host in hosts]
        namespaces = [f"/proc/{pid}/ns/net" for pid in pids]
        yield DockerLab(network, wire(switch, network, namespaces), name, folders)
