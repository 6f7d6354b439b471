"""From a sweep config to the run options of each of its points."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from netcdc import quantities
from netcdc.config import (
    OPTIONS,
    SWEEP_KEYS,
    anchor_paths,
    at_least,
    is_unset,
    name_keys,
    name_options,
    override,
    read_value,
)
from netcdc.documents import read_yaml
from netcdc.errors import InputError

MAX_POINTS = 2_000
MAX_RUNS = 20_000
# Every run would write over the last one's.
PER_RUN_FILES = ("output", "local_output", "dataset", "overwrite", "report", "pcap")
# These say how the points are run, and are no part of any point.
_CONTROLS = {"repeats": at_least(1), "timeout": at_least(1, quantities.seconds, "1s")}

Options = dict[str, Any]  # By canonical name. None takes back what an earlier layer set.


@dataclass(frozen=True)
class Grid:
    points: list[Options]
    repeats: int
    timeout: float | None  # Seconds for one run.


def read_grid(config: str | os.PathLike[str] | Mapping[str, Any], flags: Mapping[str, Any]) -> Grid:
    """Fixed options, then the grid, a case, the case's own grid and `flags`: the later wins."""
    flags = dict(flags)
    controls = _take_controls(flags)
    last = anchor_paths(flags, Path.cwd())
    if isinstance(config, Mapping):
        return _expand(config, Path.cwd(), last, controls)
    path = Path(config)
    document = read_yaml(path, "sweep config")
    try:
        return _expand(document, path.parent.absolute(), last, controls)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _take_controls(options: Options) -> Options:
    taken = {name: options.pop(name, None) for name in _CONTROLS}
    return {n: read_value(n, v, _CONTROLS[n]) for n, v in taken.items() if not is_unset(v)}


def _expand(document: Any, folder: Path, flags: Options, controls: Options) -> Grid:
    top = _named(document, "A sweep config", *SWEEP_KEYS)
    controls = _take_controls(top) | controls
    repeats = controls.get("repeats", 1)
    cases = top.pop("cases", [{}])
    if not isinstance(cases, list | tuple) or not cases:
        raise InputError("Write cases as a list, with lines like '- scheme: classic'.")
    shared = _axes(top, folder)
    points: list[Options] = []
    for number, case in enumerate(cases, 1):
        axes = shared + _axes(_named(case, f"Case {number}", "grid"), folder)
        _refuse_above(len(points) + prod(map(len, axes)), repeats)
        points += [_merged(*layers, flags) for layers in product(*axes)]
    return Grid(points, repeats, controls.get("timeout"))


def _named(written: Any, what: str, *sections: str) -> Options:
    if not isinstance(written, Mapping):
        raise InputError(f"{what} must hold lines of 'option: value'.")
    if stray := [key for key in written if str(key).isdecimal()]:
        raise InputError(
            f"{what} has a stray {stray[0]}. Within braces, quote a value that has a comma, like "
            '{design: "pg:2,2"}.'
        )
    if misplaced := [key for key in SWEEP_KEYS if key in written and key not in sections]:
        raise InputError(f"{what} cannot have {misplaced[0]!r}. Move it to the config's top level.")
    return name_keys(written, (*OPTIONS, *sections))


def _axes(section: Options, folder: Path) -> list[list[Options]]:
    """The choices that a section offers. Its fixed options are an axis with only one."""
    fixed = {name: value for name, value in section.items() if name != "grid"}
    for name, value in fixed.items():
        if isinstance(value, list) and not OPTIONS[name].repeats:
            raise InputError(f"{name} has a list of values. Move it under 'grid:' to try each.")
    axes = [[_layer(fixed, folder)]]
    for name, values in _named(section.get("grid", {}), "The grid").items():
        if name in fixed and name != "param":
            raise InputError(f"{name} is both fixed and in the grid. Keep one.")
        if name == "param" and isinstance(values, Mapping):
            listed = [[{key: v} for v in _values(key, each)] for key, each in values.items()]
        else:
            listed = [_values(name, values)]
        axes += [[_layer({name: value}, folder) for value in each] for each in listed]
    return axes


def _values(name: str, written: Any) -> list[Any]:
    listed = written if isinstance(written, list | tuple | range) else [written]
    if not listed or written == "":
        raise InputError(f"The grid gives {name} no values. List some, or remove it.")
    _refuse_above(len(listed), 1)
    values: list[Any] = []
    # YAML cuts [pg:2,2] and [1,000] at every comma.
    for value in listed:
        continues = values and isinstance(value, str) and value.isdecimal()
        if continues and name == "design" and ":" in str(values[-1]):
            values[-1] += f",{value}"
        elif continues and re.fullmatch(r"0\d\d", str(value)):
            raise InputError(
                f"The grid's {name} has '{values[-1]},{value}', which a list cuts in two. "
                "Write numbers without commas, like 100_000 or 1e5."
            )
        else:
            values.append(value)
    return values


def _layer(options: Options, folder: Path) -> Options:
    return dict.fromkeys(options) | anchor_paths(options, folder)


def _merged(*layers: Options) -> Options:
    point: Options = {}
    for layer in layers:
        kept = {name: value for name, value in point.items() if layer.get(name, value) is not None}
        point = override(kept, name_options(layer))
    if "job" not in point:
        raise InputError("It names no job. Add a line like 'job: terasort'.")
    if stray := [name for name in PER_RUN_FILES if name in point]:
        raise InputError(
            f"A sweep keeps each run's report and nothing else. Remove {stray[0]}, "
            "and name the folder for the results with --output."
        )
    return point


def _refuse_above(points: int, repeats: int) -> None:
    if points > MAX_POINTS or points * repeats > MAX_RUNS:
        raise InputError(
            f"The sweep is over the limit of {MAX_POINTS:,} points or {MAX_RUNS:,} runs. "
            "Shorten the grid, or split it among several configs."
        )
