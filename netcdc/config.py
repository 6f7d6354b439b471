"""A run's settings. This one table drives the flags, the config files and the Python API."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from netcdc import quantities
from netcdc.errors import InputError, unknown

ValueReader = Callable[[Any], Any]
TOPOLOGIES = ("shared", "uplink", "switched")
SWEEP_KEYS = ("grid", "cases", "repeats", "timeout")  # What a sweep config adds to a run's.
SCHEME_OPTIONS = ("design", "scheme", "strength", "replicas", "reducers", "plan")
LAB_OPTIONS = ("topology", "rate", "loss", "delay", "queue", "links", "pcap", "image")
# What is settled once the workers have started.
CLUSTER_OPTIONS = (
    *("workers", "listen", "hosts", "dask", "memory", "spill"),
    *("join_timeout", "lost_after", "fail_on_loss"),
    *("transport", "mtu", "ports", "groups", "socket_buffer"),
    *("lab", *LAB_OPTIONS),
)
_LINK_KEYS = ("rate", "loss", "delay", "queue")
_UNSET = ("", "~", "null", "Null", "NULL", ())


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        raise ValueError("it takes one value")
    if not (text := str(value).strip()):  # As a path, it would mean the whole folder.
        raise ValueError("it has an empty value")
    if "\0" in text:
        raise ValueError("it has a NUL character")
    return text


def at_least(
    minimum: float, read: ValueReader = quantities.count, written: str = ""
) -> ValueReader:
    def bounded(value: Any) -> Any:
        if (number := read(_text(value))) < minimum:
            raise ValueError(f"it must be at least {written or minimum}")
        return number

    return bounded


def _one_of(*names: str) -> ValueReader:
    def choose(value: Any) -> str:
        if (name := _text(value).lower()) not in names:
            raise ValueError(f"choose from {', '.join(names)}")
        return name

    return choose


def _switch(value: Any) -> bool:
    yes, no = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
    return _one_of(*yes, *no)(value) in yes


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))


def _params(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    pairs = [text.partition("=") for text in _texts(value)]
    if not all(key and equals for key, equals, _ in pairs):
        raise ValueError("write it as KEY=VALUE")
    return _once_each((key.strip(), text.strip()) for key, _, text in pairs)


def _once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"{key} is given twice. Keep one")
        values[key] = value
    return values


def _encoding(value: Any) -> str:
    try:
        "".encode(name := _text(value))
    except LookupError:
        raise ValueError("name a text encoding, like utf-8, cp1252 or utf-16") from None
    return name


def address(value: Any) -> tuple[str, int]:
    host, _, port = _text(value).rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or ":" in host:
        raise ValueError("write it as HOST:PORT, with an IPv4 address or a host name")
    return host or "0.0.0.0", int(port)


def _ports(value: Any) -> range:
    first, _, last = _text(value).partition("-")
    low, high = quantities.count(first), quantities.count(last or first)
    if not 0 < low < high <= 65535:
        raise ValueError("write a range of two or more ports, like 7000-7100")
    return range(low, high + 1)


def _links(value: Any) -> dict[str, dict[str, Any]]:
    example = "write it like {3: {rate: 10mbit, loss: 1%, delay: 5ms}}"
    if not isinstance(value, Mapping) or not all(isinstance(v, Mapping) for v in value.values()):
        raise ValueError(example)
    for host, link in value.items():
        if stray := [key for key in link if _canonical(key) not in _LINK_KEYS]:
            keys = ", ".join(_LINK_KEYS)
            raise ValueError(f"the link {host} has the key {stray[0]!r}. Choose from: {keys}")
    return _once_each((str(host).strip().lower(), read_options(v)) for host, v in value.items())


@dataclass(frozen=True)
class Option:
    read: ValueReader
    metavar: str  # Empty for a switch.
    help: str
    default: str  # As a user would write it. Empty if there is none to show.
    is_path: bool = False
    repeats: bool = False
    is_flag: bool = True  # False for a setting too structured for the command line.


def _option(read: ValueReader, metavar: str, help: str, default: Any = None, **traits: bool) -> Any:
    """A default that is text is read as a user's value is, and the help shows it."""
    written = default if isinstance(default, str) else ""
    metadata = {"option": Option(read, metavar, help, written, **traits)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=read(written) if written else default, metadata=metadata)


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Config:
    job: str | None = _option(_text, "JOB", "A built-in job or a .py file.", is_flag=False)

    design: str | None = _option(_text, "D", "A design such as pg:2,2, or a design file.")
    scheme: str | None = _option(_text, "NAME", "A built-in scheme, or FILE.py:FUNCTION.")
    strength: int | None = _option(at_least(2), "T", "The t of the subsets schemes.")
    workers: int | None = _option(at_least(1), "K", "The number of workers.")
    replicas: int | None = _option(at_least(1), "R", "Workers that map each file.")
    reducers: int | None = _option(at_least(1), "S", "Workers that reduce each function.")
    plan: str | None = _option(_text, "FILE", "A plan file.", is_path=True)

    input: tuple[str, ...] = _option(
        _texts, "PATH", "A file, folder or glob; repeatable.", (), is_path=True, repeats=True)
    encoding: str = _option(_encoding, "NAME", "The encoding of text input.", "utf-8")
    records: int | None = _option(at_least(0), "N", "Generate N records on the workers.")
    seed: int = _option(at_least(0), "X", "The seed of generated records.", "0")
    local_input: tuple[str, ...] = _option(
        _texts, "GLOB", "Each worker brings the files that match; repeatable.", (), repeats=True)
    duplicates: str | None = _option(
        _one_of("replicas", "distinct"), "replicas|distinct",
        "Whether equal files on several workers are one, or each counts.")
    dataset: str | None = _option(
        _text, "DIR", "Keep the placed input in DIR on the workers; without input, read it.")
    shared_fs: bool = _option(_switch, "", "Workers read input and write output themselves.", False)
    output: str | None = _option(_text, "DIR", "The folder for the output's parts.", is_path=True)
    local_output: str | None = _option(_text, "DIR", "Leave the parts in DIR on their reducers.")
    overwrite: bool = _option(_switch, "", "Replace an earlier output or dataset.", False)

    param: Mapping[str, Any] = _option(
        _params, "KEY=VALUE", "A value for the job; repeatable.", {}, repeats=True)
    rounds: int | None = _option(at_least(1), "N", "Steps of an iterative job.")
    verify: str = _option(
        _one_of("digests", "full"), "digests|full",
        "With full, also recompute the job in one process.", "digests")
    report: str | None = _option(_text, "FILE", "Write the run report as JSON.", is_path=True)

    transport: str = _option(
        _one_of("auto", "multicast", "fanout"), "auto|multicast|fanout",
        "Only auto may mix or change transports.", "auto")
    staged: bool = _option(_switch, "", "Keep the phases from overlapping.", False)
    waves: int | None = _option(at_least(1), "W", "Slices a file is cut into; default by size.")
    mtu: int = _option(at_least(576), "BYTES", "The largest IP packet to send.", "1500")
    ports: range | None = _option(_ports, "LOW-HIGH", "Keep all data traffic to these ports.")
    groups: int = _option(
        at_least(1), "N", "The most multicast groups that the switches can track.", "4000")
    socket_buffer: int = _option(
        at_least(16 << 10, quantities.size, "16KiB"), "SIZE",
        "The UDP receive buffer to ask for.", "4MiB")

    listen: tuple[str, int] | None = _option(
        address, "HOST:PORT", "Wait here for workers; with --hosts or --dask, the address to use.")
    hosts: str | None = _option(_text, "FILE", "Start workers over ssh.", is_path=True)
    dask: str | None = _option(_text, "ADDRESS", "Start workers on this Dask cluster.")
    memory: int = _option(
        at_least(16 << 20, quantities.size, "16MiB"), "SIZE",
        "Memory for data on each worker; the rest spills to disk.", "1GiB")
    spill: str | None = _option(_text, "DIR", "Where workers spill; default their TMPDIR.")
    join_timeout: float = _option(
        at_least(0.1, quantities.seconds, "100ms"), "TIME", "Time for all workers to join.", "60s")
    lost_after: float = _option(
        at_least(1, quantities.seconds, "1s"), "TIME", "Give up a worker silent this long.", "8s")
    fail_on_loss: bool = _option(_switch, "", "Fail when a worker is lost.", False)

    lab: str | None = _option(_one_of("netns", "docker"), "netns|docker", "Run in a test network.")
    topology: str | None = _option(
        _one_of(*TOPOLOGIES), "|".join(TOPOLOGIES), "Where the rate applies; default shared.")
    rate: int | None = _option(quantities.rate, "RATE", "The link rate, like 100mbit.")
    loss: float = _option(quantities.share, "P%", "Packet loss at each receiver.", 0.0)
    delay: float = _option(quantities.seconds, "TIME", "One-way delay between hosts.", 0.0)
    queue: int | None = _option(quantities.size, "SIZE", "Each link's queue; default by rate.")
    links: Mapping[str, Mapping[str, Any]] = _option(
        _links, "MAP", "Rate, loss, delay and queue by worker index.", {}, is_flag=False)
    pcap: str | None = _option(_text, "FILE", "Capture the lab's medium.", is_path=True)
    image: str | None = _option(_text, "NAME", "The Docker lab's image; default built on demand.")
    # fmt: on

    # The options as they were typed: a report repeats them, and they give this Config again.
    given: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        return cls(**read_options(options), given=_plain(name_options(options)))


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Config) if f.metadata}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _canonical(written: object) -> str:
    return str(written).strip().lower().lstrip("-").replace("-", "_")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float | None) else str(value)


def is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str | tuple) and value in _UNSET)


def name_keys(written: Mapping[Any, Any], known: Collection[str]) -> dict[str, Any]:
    """`written` with each key under its canonical name, which must be among `known`."""
    named: dict[str, Any] = {}
    for key, value in written.items():
        if (name := _canonical(key)) not in known:
            raise unknown("option", str(key).lower(), (each.replace("_", "-") for each in known))
        if name in named:
            raise InputError(f"The option {name} is given twice. Keep one.")
        named[name] = value
    return named


def name_options(options: Mapping[Any, Any]) -> dict[str, Any]:
    """The options that are set, under their canonical names."""
    return {n: value for n, value in name_keys(options, OPTIONS).items() if not is_unset(value)}


def read_value(name: str, value: Any, read: ValueReader) -> Any:
    try:
        return read(value)
    except ValueError as error:
        shown = f" {value!r:.80}" if isinstance(value, str | int | float) else ""
        raise InputError(f"Bad {flag(name)}{shown}: {error}.") from None


def read_options(options: Mapping[Any, Any]) -> dict[str, Any]:
    return {n: read_value(n, value, OPTIONS[n].read) for n, value in name_options(options).items()}


def anchor_paths(options: Mapping[Any, Any], folder: Path) -> dict[str, Any]:
    """`options` with relative paths made to start from `folder`."""
    anchored = name_options(options)
    for name, value in read_options(anchored).items():
        if OPTIONS[name].is_path:
            paths = [os.path.join(folder, os.path.expanduser(path)) for path in _texts(value)]
            anchored[name] = paths if OPTIONS[name].repeats else paths[0]
        elif _names_a_file(name, value, folder):
            anchored[name] = os.path.join(folder, os.path.expanduser(value))
    return anchored


def _names_a_file(name: str, value: Any, folder: Path) -> bool:
    if name == "design":
        return "." in value or "/" in value or os.path.isfile(folder / value)
    return name in ("job", "scheme") and python_file(value) is not None


def python_file(name: str) -> str | None:
    """The file in a name like FILE.py or FILE.py:FUNCTION, with the ending in any case."""
    files = (name, name.rpartition(":")[0])
    return next((file for file in files if file.lower().endswith(".py")), None)


def read_config(path: Path) -> dict[str, Any]:
    """The options in a config file, with its relative paths starting from its folder."""
    from netcdc.documents import read_yaml  # YAML is slow to import, and --help needs none.

    options = read_yaml(path, "config")
    if not isinstance(options, dict):
        raise InputError(f"The config {path} must hold lines of 'option: value'.")
    if stray := [name for name in map(_canonical, options) if name in SWEEP_KEYS]:
        raise InputError(
            f"{path} has {stray[0]!r}, so it describes a sweep. "
            f"Use `netcdc sweep {path} --output DIR`."
        )
    if "blocks" in map(_canonical, options):
        raise InputError(
            f"{path} has 'blocks', so it describes a design. "
            f"Name a job, and give it as `--design {path}`."
        )
    try:
        return anchor_paths(options, path.parent.absolute())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


# Giving one of these replaces a config's choice among the same group.
_ALTERNATIVES = (("input", "records", "local_input"), ("design", "plan"), ("hosts", "dask", "lab"))


def override(base: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A config's options with flags laid over them. Both have canonical names."""
    replaced = {name for group in _ALTERNATIVES if flags.keys() & group for name in group}
    merged = {name: value for name, value in base.items() if name not in replaced} | dict(flags)
    if "param" in base and "param" in flags:
        merged["param"] = _params(base["param"]) | _params(flags["param"])
    return merged
