"""A lab that outlives the command that made it.

A background process holds the lab open, describes it in a file and keeps that file locked. So a
file that nobody has locked is only left over, and its process ids mean nothing.
"""

import fcntl
import json
import os
import re
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, Any

import msgspec

from netcdc import pipes
from netcdc.errors import InputError, NetcdcError, NetworkError
from netcdc.lab import open_lab
from netcdc.lab.docker import DockerLab, prepare_image
from netcdc.lab.lab import Lab
from netcdc.lab.messages import Up
from netcdc.lab.netns import NetnsLab
from netcdc.lab.network import Network

_KINDS: dict[str, type[Lab]] = {"netns": NetnsLab, "docker": DockerLab}


class Open(pipes.Message, frozen=True):
    name: str
    kind: str
    network: Network
    paths: list[bytes]
    image: str | None


def up(name: str, kind: str, network: Network, paths: Sequence[str], image: str | None) -> Lab:
    _path(name)  # It refuses a bad name.
    image = prepare_image(image) if kind == "docker" else None
    argv = [sys.executable, "-P", "-m", "netcdc.lab.standing"]
    # It keeps none of our own streams, so a pipeline that we are in can end.
    holder = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd="/", start_new_session=True)
    pipe = pipes.Pipe.to_child(holder)
    pipe.send(Open(name, kind, network, [os.fsencode(os.path.abspath(p)) for p in paths], image))
    try:
        pipe.expect(Up, NetworkError("The lab did not start."))
    except NetcdcError:
        sys.stderr.write(holder.communicate()[1].decode(errors="replace"))
        raise
    return attach(name)


def attach(name: str) -> Lab:
    with _open_held(name) as (_, state):
        network = msgspec.convert(state["lab"].pop("network"), Network)
        return _KINDS[state["kind"]](network, **state["lab"])


def down(name: str) -> None:
    """End the lab, and return once it is gone."""
    with _open_held(name) as (file, state):
        os.kill(state["pid"], signal.SIGTERM)
        fcntl.flock(file, fcntl.LOCK_SH)


def _path(name: str) -> Path:
    if not re.fullmatch(r"[\w-]{1,50}", name):
        raise InputError(f"Bad --name {name!r}: use up to 50 letters, digits, - and _.")
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "netcdc" / f"{name}@{socket.gethostname()}.json"  # Homes are often shared.


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _open_held(name: str) -> Iterator[tuple[IO[str], dict[str, Any]]]:
    path = _path(name)
    if path.exists():
        with path.open() as file:
            if _try_lock(file, fcntl.LOCK_SH):
                path.unlink(missing_ok=True)
            elif description := file.read():
                yield file, json.loads(description)
                return
            else:
                raise NetworkError(f"The lab {name!r} is still coming up. Try again.")
    raise InputError(f"No lab named {name!r} is up. Start one with: netcdc lab up")


def _hold(parent: pipes.Pipe, request: Open) -> None:
    name, kind = request.name, request.kind
    path = _path(name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = path.open("a")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Set XDG_STATE_HOME.") from None
    with file:
        if not _try_lock(file, fcntl.LOCK_EX):
            raise InputError(
                f"A lab named {name!r} is already up. End it with netcdc lab down,"
                " or choose another --name."
            )
        try:
            file.truncate(0)
            shared = [Path(os.fsdecode(each)) for each in request.paths]
            with open_lab(kind, request.network, paths=shared, image=request.image) as lab:
                json.dump({"pid": os.getpid(), "kind": kind, "lab": asdict(lab)}, file)
                file.flush()
                if parent.send(Up()):  # Or else `lab up` was interrupted.
                    signal.pause()
        finally:
            path.unlink(missing_ok=True)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with pipes.to_parent() as parent:
        if request := parent.receive(Open):
            _hold(parent, request)


if __name__ == "__main__":
    main()
