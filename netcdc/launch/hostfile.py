"""Host files as MPI users write them, and how many workers each host gets."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from netcdc.config import Config
from netcdc.documents import read_text
from netcdc.errors import InputError, unknown

MAX_LINE = 8192
# Nothing that ssh could take for an option, or that a ProxyCommand's shell would expand.
_HOST = re.compile(r"(?:(\w[\w.@-]*)@)?(\w[\w.-]*)(?::([^:]*))?", re.ASCII)
# Quoted text, which stays as it is, or spaces of any kind, which go if they are around = or :.
_LOOSE = re.compile(r"""('[^']*'|"[^"]*")|\s*([=:])\s*|\s+""")
_KEYS = ("slots", "max_slots", "port", "python")


@dataclass(frozen=True)
class Host:
    name: str  # For ssh: a host or an alias, perhaps after "user@".
    slots: int = 1
    port: int | None = None
    python: str | None = None


def read_hosts(path: str) -> list[Host]:
    """The hosts that have slots, in order. The slots of a repeated host add up."""
    hosts: dict[tuple[str, int | None], Host] = {}
    for number, line in enumerate(read_text(Path(path), "host file").split("\n"), 1):
        try:
            if host := _read_line(line):
                earlier = hosts.get(key := (host.name, host.port))
                hosts[key] = _merge(earlier, host) if earlier else host
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if usable := [host for host in hosts.values() if host.slots]:
        return usable
    raise InputError(f"The host file {path} offers no slot. Add lines like 'node1 slots=2'.")


def with_default_workers(config: Config) -> Config:
    """A host file's slots stand in for --workers, where no option fixes the number."""
    if not config.hosts or config.workers or config.design or config.plan:
        return config
    return replace(config, workers=sum(host.slots for host in read_hosts(config.hosts)))


def spread(workers: int, slots: Sequence[int]) -> list[int]:
    """Workers for each host, as even as the slots allow. There must be enough of them."""
    shares, waiting = [0] * len(slots), list(range(len(slots)))
    while workers:
        waiting = [host for host in waiting if shares[host] < slots[host]][:workers]
        assert waiting
        for host in waiting:
            shares[host] += 1
        workers -= len(waiting)
    return shares


def _read_line(line: str) -> Host | None:
    if len(line) > MAX_LINE:
        raise InputError(f"It is over the limit of {MAX_LINE:,} characters.")
    try:
        words = shlex.split(_LOOSE.sub(lambda m: m[1] or m[2] or " ", line), comments=True)
    except ValueError as error:
        raise InputError(f"{error}. Put a path that has spaces between quotes.") from None
    if not words:
        return None
    if not (named := _HOST.fullmatch(words[0])):
        raise InputError(f"{words[0]!r} is not a host. Write HOST, USER@HOST or HOST:SLOTS.")
    user, machine, count = named.groups()
    settings = _read_settings(words[1:] + ([] if count is None else [f"slots={count}"]))
    numbers = {key: _number(key, value) for key, value in settings.items() if key != "python"}
    slots = numbers.get("slots", numbers.get("max_slots", 1))
    if slots > numbers.get("max_slots", slots):
        raise InputError(f"slots={slots} is more than max_slots. Lower it.")
    name = f"{user}@{machine}" if user else machine
    return Host(name, slots, numbers.get("port"), settings.get("python"))


def _read_settings(words: Sequence[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for word in words:
        written, _, value = word.partition("=")
        if not value or not value.isprintable():
            raise InputError(f"Cannot read {word!r}. Write one host a line, like 'node1 slots=2'.")
        if (key := written.lower().replace("-", "_")) not in _KEYS:
            raise unknown("setting", written, _KEYS)
        if key in settings:
            raise InputError(f"It gives {key} twice. Keep one.")
        settings[key] = value
    return settings


def _number(key: str, value: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", value) or int(value) > 65535:
        raise InputError(f"Bad {key} {value!r}. Write a whole number up to 65535.")
    return int(value)


def _merge(earlier: Host, host: Host) -> Host:
    if earlier.python and host.python not in (None, earlier.python):
        raise InputError(f"{host.name} already has python={earlier.python}. Keep one.")
    return replace(host, slots=earlier.slots + host.slots, python=earlier.python or host.python)
