"""Workers started through the system's ssh, so that its config, agent and jump hosts apply."""

import asyncio
import math
import os
import shlex
import shutil
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress

from netcdc.config import Config
from netcdc.errors import InputError, NetworkError
from netcdc.launch import agent
from netcdc.launch.hostfile import Host, read_hosts, spread
from netcdc.launch.remote_agent import INSTALL, RemoteAgent, running_agents
from netcdc.launch.spec import WORKER_ENVIRONMENT, LaunchSpec, Watch
from netcdc.transport import timeouts

_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=7",
    # Settings meant for a person's logins.
    "RequestTTY=no",
    "RemoteCommand=none",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
)
_ALIVE_SECONDS, _ALIVE_MARGIN = 15, 3  # Between the signs of life that ssh asks for; spare ones.
_LOGINS_AT_ONCE = 8  # By default, a jump host's sshd starts to refuse at 10 (MaxStartups).
_LOGIN_SHARE = 0.9  # Of --join-timeout, so that a stalled login is named before that is up.
_LOGGED_IN = "netcdc-logged-in"
_SSH_FAILED = 255
_EXIT_SECONDS = 4.0
_REMEDIES = {
    "Permission denied": "Load a key that it accepts with ssh-add, or write USER@HOST.",
    "Host key verification failed": "Check its host key, and record it by logging in once.",
    "Could not resolve": "Check its name in the host file.",
}


def launch(spec: LaunchSpec) -> AbstractAsyncContextManager[Watch]:
    path = str(spec.config.hosts)
    hosts = read_hosts(path)
    slots = [host.slots for host in hosts]
    if sum(slots) < spec.workers:
        raise InputError(
            f"The plan needs {spec.workers} workers, but the slots of {path} add up to "
            f"{sum(slots)}. Add hosts, write slots=N after a host, or use --workers {sum(slots)}."
        )
    if not shutil.which("ssh"):
        raise NetworkError("--hosts needs the program ssh. Install OpenSSH's client.")
    logins = asyncio.Semaphore(_LOGINS_AT_ONCE)
    shares = zip(hosts, spread(spec.workers, slots), strict=True)
    agents = [_SshAgent(host, share, logins, spec.config) for host, share in shares if share]
    return running_agents(agents, spec)


def _command(host: Host, lost_after: float) -> list[str]:
    python = host.python or sys.executable  # A login has no activated environment.
    variables = " ".join(f"{name}={shlex.quote(v)}" for name, v in WORKER_ENVIRONMENT.items())
    script = [f"echo {_LOGGED_IN}", f"export {variables}", "python=$1", "shift"]
    if not host.python:
        script.append('test -x "$python" || python=python3')
    elif python.startswith("~/"):
        script.append('python="$HOME${python#?}"')
    script.append('exec "$python" "$@"')
    # The login shell may be csh or fish, so it gets nothing but quoted words.
    remote = shlex.join(["exec", "sh", "-c", "; ".join(script), "sh", python, *agent.ARGUMENTS])
    port = [] if host.port is None else [f"-p{host.port}"]
    # Workers end with their login, so it must outlast any break that the run would.
    missed = math.ceil(min(lost_after, timeouts.LONGEST_SECONDS) / _ALIVE_SECONDS) + _ALIVE_MARGIN
    options = [*_OPTIONS, f"ServerAliveInterval={_ALIVE_SECONDS}", f"ServerAliveCountMax={missed}"]
    return ["ssh", *(f"-o{option}" for option in options), *port, "--", host.name, remote]


class _SshAgent(RemoteAgent):
    def __init__(
        self, host: Host, processes: int, logins: asyncio.Semaphore, config: Config
    ) -> None:
        super().__init__(host.name, processes)
        self._command, self._logins = _command(host, config.lost_after), logins
        self._login_seconds = _LOGIN_SHARE * config.join_timeout
        self._ssh: Process | None = None
        self._closed = self._logged_in = False

    async def lines(self) -> AsyncIterator[bytes]:
        async with self._logins:
            if self._closed:
                return
            # A session of its own keeps Ctrl-C away, and a jump host's ssh from asking questions:
            # it does not inherit BatchMode.
            self._ssh = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                start_new_session=True,
            )
            printed = await self._log_in()
        for line in printed:
            yield line
        self._logged_in = True
        while line := await self._read():
            yield line

    async def _log_in(self) -> list[bytes]:
        """What is printed until the login is through, or has failed."""
        printed = []
        try:
            async with asyncio.timeout(self._login_seconds):
                while line := await self._read():
                    if line.rstrip().endswith(_LOGGED_IN.encode()):
                        break
                    printed.append(line)
        except TimeoutError:
            raise NetworkError(
                f"Its login stalled for {self._login_seconds:g} s, as ssh does behind a link whose "
                "MTU is smaller than the hosts'.\n  Give the hosts that link's MTU (ssh ignores "
                "--mtu), or raise --join-timeout if logins are only slow."
            ) from None
        return printed

    async def _read(self) -> bytes:
        assert self._ssh and self._ssh.stdout
        try:
            line = await self._ssh.stdout.readuntil()
        except asyncio.IncompleteReadError as end:
            line = end.partial
        except asyncio.LimitOverrunError as long:
            line = await self._ssh.stdout.read(long.consumed)
        return line

    async def write(self, line: bytes) -> None:
        assert self._ssh and self._ssh.stdin
        if not self._ssh.stdin.is_closing():
            self._ssh.stdin.write(line)

    async def remedy(self, printed: str) -> str:
        if self._ssh and await self._ssh.wait() != _SSH_FAILED:
            return f"{INSTALL}, or add python=PATH to its line of the host file."
        known = (remedy for sign, remedy in _REMEDIES.items() if sign in printed)
        first = next(known, "Check that it is up and runs sshd.")
        return f"{first} `ssh {self.name} true` must work without a prompt."

    async def close(self) -> None:
        self._closed = True
        if not (ssh := self._ssh):
            return
        assert ssh.stdin
        ssh.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(ssh.wait(), _EXIT_SECONDS * self._logged_in)
        if ssh.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                ssh.terminate()
                await asyncio.wait_for(ssh.wait(), 1)
