"""Checking every point before the first run, and naming each by what it would measure."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from netcdc import api
from netcdc.config import OPTIONS, Config, python_file, read_options
from netcdc.errors import InputError, NetcdcError, RunError
from netcdc.jobs.calls import check_options
from netcdc.jobs.files import find_files
from netcdc.lab.network import Network
from netcdc.launch.start import choose_launcher, choose_token
from netcdc.mapreduce.inputs import find_input
from netcdc.mapreduce.request import Request
from netcdc.plans.files import to_document
from netcdc.progress import Progress
from netcdc.schemes import NoSuchScheme
from netcdc.storage.own_output import OwnOutput
from netcdc.sweeps.grid import Options
from netcdc.sweeps.sharing import Sharing

Stamps = dict[str, tuple[int, int] | None]  # Size and time of last change, by path.
# Part of every key, and not netcdc's version: an upgrade must not make stored runs look foreign.
_KEY_VERSION = "0.1.0"


@dataclass(frozen=True)
class Point:
    options: Options
    label: str  # The options in which it differs from the other points.
    key: str  # Equal keys mean the same measurement.
    skipped: str | None = None  # Why no scheme fits.
    stamps: Stamps = field(default_factory=dict)
    sharing: Sharing = field(default_factory=Sharing)

    def check_files(self) -> None:
        """The key speaks of the files as they were when it was made."""
        now = {path: _stamp(path) for path in self.stamps}
        now |= _stamps(Config.from_options(self.options))
        if changed := now.items() ^ self.stamps.items():
            path = min(path for path, _ in changed)
            raise RunError(f"{path} changed during the sweep. Run the sweep again.")


def check_points(every: list[Options], progress: Callable[[Progress], None]) -> list[Point]:
    """The distinct points. Raises the first error that a run would find in its options."""
    names = dict.fromkeys(name for options in every for name in options)
    varied = [name for name in names if any(o.get(name) != every[0].get(name) for o in every)]
    file_digest = cache(_file_digest)
    opened: set[str] = set()
    points: dict[str, Point] = {}
    for done, options in enumerate(every):
        progress(Progress("checking the points", done, len(every)))
        label = " ".join(f"{name}={as_text(options[name])}" for name in varied if name in options)
        label = label or as_text(options["job"])
        try:
            request = api.prepare(options["job"], options)
            code = {file for file, _ in request.job.listing.values()}
            stamps = _stamps(request.config) | {file: _stamp(file) for file in code}
            _check(request, opened)
            key = _key(request, file_digest)
            point = Point(options, label, key, stamps=stamps, sharing=Sharing.of(request))
        except NoSuchScheme as error:
            point = Point(options, label, _digest(read_options(options)), skipped=str(error))
        except NetcdcError as error:
            raise type(error)(f"At the point {label}: {error}") from None
        points.setdefault(point.key, point)
    return list(points.values())


def as_text(value: Any) -> str:
    """An option's value on one line."""
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _check(request: Request, opened: set[str]) -> None:
    config, job = request.config, request.job
    assert request.choice
    check_options(job, config.param, config.rounds)
    if config.lab:
        Network.from_config(config, request.workers)
    else:
        choose_token(choose_launcher(config))
    # Opening an input can mean reading all of it, so each is opened once.
    names = ("job", "input", "encoding", "records", "local_input", "duplicates")
    source = repr([getattr(config, name) for name in names])
    if source not in opened:
        opened.add(source)
        with closing(find_input(job, config, request.choice.plan, OwnOutput.of(config))):
            pass


def _stamps(config: Config) -> Stamps:
    inputs = find_files(config.input)
    if fleeting := [path for path in inputs if not os.path.isfile(path)]:
        raise InputError(f"A sweep reads {fleeting[0]} many times. Save it as a file first.")
    named = [config.job, config.design, config.scheme, config.plan, config.hosts]
    paths = [python_file(name) or name for name in named if name]
    return {path: _stamp(path) for path in inputs + paths if os.path.isabs(path)}


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _key(request: Request, file_digest: Callable[[str], str]) -> str:
    """Values count as they are read, and files by their content and not their place."""
    config, choice, defaults = request.config, request.choice, Config()
    assert choice
    values = {name: getattr(config, name) for name in OPTIONS}
    facts = {name: value for name, value in values.items() if value != getattr(defaults, name)}
    return _digest(
        facts
        | {
            "version": _KEY_VERSION,
            "job": request.job.name,
            "code": sorted(line for _, line in request.job.listing.values()),
            "scheme": choice.scheme,
            "design": choice.design and os.path.basename(choice.design),
            "plan": to_document(choice.plan),
            "input": list(map(file_digest, find_files(config.input))),
            "files": [file_digest(p) for p in (config.job, config.hosts) if p and os.path.isabs(p)],
            "hosts": bool(config.hosts),
        }
    )


def _digest(facts: Mapping[str, Any]) -> str:
    if len(patterns := facts.get("local_input", ())) == 1:  # Stored keys have it as one text.
        facts = {**facts, "local_input": patterns[0]}
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _file_digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
