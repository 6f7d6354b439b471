"""A running lab, whichever kind it is."""

import json
import logging
import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any, Final, Literal

from netcdc.errors import InputError, NetworkError
from netcdc.lab.counts import Counts
from netcdc.lab.messages import Captured, Stop, Up, Wire, Wired
from netcdc.lab.network import Network
from netcdc.lab.wiring import partition_script
from netcdc.pipes import Pipe

SWITCH: Final = "switch"
Place = int | Literal["switch"]

# One line of JSON for each namespace given. The tools' paths come first.
_READ_QUEUES = """
nsenter=$1 tc=$2; shift 2
for namespace; do "$nsenter" --net="$namespace" "$tc" -statistics -json qdisc || exit; done
"""


@dataclass(frozen=True)
class Lab(ABC):
    """Only names what the switch process holds, so any process of the same user can use a copy."""

    network: Network
    namespaces: Sequence[str]  # Each host's, as a path that programs on the switch can open.

    @property
    @abstractmethod
    def python(self) -> list[str]:
        """The command for a Python that has this netcdc, on any host."""

    @abstractmethod
    def enter(self, place: Place, variables: Iterable[str], options: dict[str, Any]) -> list[str]:
        """The command that runs its arguments at `place`. It may take Popen `options` over."""

    @abstractmethod
    def _tool(self, name: str) -> str:
        """How to call a system program on the switch."""

    def address(self, host: int) -> str:
        return self.network.address(host)

    def spawn(
        self, host: Place, argv: Sequence[str], *, env: Mapping[str, str] = {}, **options: Any
    ) -> Popen[Any]:
        """Start a program on a host, or on SWITCH. `env` adds variables, on no command line."""
        enter = self.enter(host, env, options)
        return Popen([*enter, *argv], env={**os.environ, **env}, **options)

    def run(self, host: Place, argv: Sequence[str], input: str = "") -> str:
        """The output of a program that must succeed."""
        with self.spawn(host, argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as program:
            output, errors = program.communicate(input)
        if program.returncode:
            raise NetworkError(f"{argv[0]} failed in the lab, on {host}: {errors.strip()}")
        return str(output)

    def count(self) -> Counts:
        script = ["sh", "-c", _READ_QUEUES, "sh", self._tool("nsenter"), self._tool("tc")]
        output = self.run(SWITCH, [*script, "/proc/self/ns/net", *self.namespaces])
        switch, *hosts = map(json.loads, output.splitlines())
        return Counts.from_queues(self.network, switch, hosts)

    def partition(self, hosts: Iterable[int]) -> None:
        """Cut `hosts` off from the others, silently. It replaces an earlier partition."""
        script = partition_script(self.network.hosts[host] for host in hosts)
        self.run(SWITCH, [self._tool("nft"), "-f", "-"], "\n".join(script) + "\n")

    def heal(self) -> None:
        self.partition(())

    @contextmanager
    def capture(self, path: str | Path) -> Iterator[None]:
        """Write a pcap file of the frames that cross the switch while the block runs."""
        argv = [*self.python, "-m", "netcdc.lab.capture"]
        try:
            with open(path, "wb") as file:
                capture = self.spawn(
                    SWITCH, argv, stdin=PIPE, stdout=file, stderr=PIPE, start_new_session=True
                )
        except OSError as error:
            raise InputError(f"Cannot write the capture {path}: {error.strerror}.") from None
        with capture:
            assert capture.stdin and capture.stderr
            pipe = Pipe(capture.stderr, capture.stdin)  # Its standard output is the file.
            try:
                pipe.expect(Up, NetworkError("its process ended"))
            except NetworkError as error:
                raise NetworkError(f"The capture did not start: {error}.") from None
            try:
                yield
            finally:
                pipe.send(Stop())
                trouble = _trouble_of_capture(pipe)
        if trouble:  # What was captured, and the run itself, are still good.
            logging.getLogger(__name__).warning("The capture %s is not whole: %s.", path, trouble)


def _trouble_of_capture(pipe: Pipe) -> str | None:
    try:
        missed = pipe.expect(Captured, NetworkError("it ended early")).missed
    except NetworkError as error:
        return str(error)
    return f"it lacks {missed} frames that came too fast. Lower --rate" if missed else None


@contextmanager
def keep_running(argv: Sequence[str]) -> Iterator[Popen[bytes]]:
    """A part of a lab, which must end at `Stop` or at the end of its input.

    It has a session of its own, so that it outlives a signal to our process group and cleans up.
    """
    process = Popen(argv, stdin=PIPE, stdout=PIPE, start_new_session=True)
    try:
        yield process
    finally:
        stop(process)


def stop(process: Popen[bytes]) -> None:
    if process.returncode is None:
        try:
            process.communicate(Stop().line(), timeout=60)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def wire(switch: Popen[bytes], network: Network, namespaces: Sequence[str] = ()) -> list[str]:
    """Have a switch that is up wire the hosts in `namespaces`, or new ones. Returns the hosts'."""
    pipe = Pipe.to_child(switch)
    pipe.send(Wire(network, list(namespaces)))
    failure = NetworkError("The lab's switch ended while it was wiring the network.")
    return pipe.expect(Wired, failure).namespaces
