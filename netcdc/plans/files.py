"""The plan file, format netcdc-plan/1."""

import json
import operator
import os
from collections.abc import Collection, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from netcdc.documents import read_text
from netcdc.errors import InputError, unknown
from netcdc.plans.gc_pause import gc_paused
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.plans.sizes import LARGEST
from netcdc.plans.verifier import check_form

FORMAT = "netcdc-plan/1"
MAX_BYTES = 256 << 20  # The most terms and receivers that a plan may have take under 200 MB.
_KEYS = ("format", "workers", "files", "functions", "transmissions")


@gc_paused()
def read_plan(path: str | os.PathLike[str]) -> Plan:
    """The well-formed plan in a file. `verify` says whether it decodes."""
    text = read_text(Path(path).expanduser(), "plan", MAX_BYTES)
    try:
        return from_document(json.loads(text, object_pairs_hook=_without_repeats))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"The plan {path} nests too deeply to be a plan.") from None
    except ValueError as error:
        raise InputError(f"The plan {path} is not valid JSON: {error}.") from None


def write_plan(plan: Plan, path: str | os.PathLike[str]) -> None:
    """Write JSON with one transmission a line, so that it reads and diffs well."""
    document = to_document(plan)
    dumps = json.JSONEncoder(default=operator.index).encode  # Which takes numpy's integers.
    lines = ",".join(f"\n  {dumps(sent)}" for sent in document.pop("transmissions"))
    head = "".join(f'"{key}": {dumps(value)},\n ' for key, value in document.items())
    text = f'{{{head}"transmissions": [{lines}]}}\n'
    if len(text) > MAX_BYTES:  # It could not be read back.
        raise InputError(
            f"The plan {path} would be over the limit of {MAX_BYTES >> 20} MiB. Use a smaller one."
        )
    try:
        Path(path).expanduser().write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write the plan {path}: {error.strerror}.") from None


def to_document(plan: Plan) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "workers": plan.workers,
        "files": [list(workers) for workers in plan.files],
        "functions": [list(workers) for workers in plan.functions],
        "transmissions": [
            {"sender": sender, "receivers": list(receivers), "terms": list(map(_written, terms))}
            for sender, receivers, terms in plan.transmissions
        ],
    }


def _written(term: Term) -> dict[str, int]:
    fields = Term(*term)._asdict()
    if fields["coefficient"] == 1:
        del fields["coefficient"]
    return fields


def from_document(document: Any) -> Plan:
    """The plan in parsed JSON. Other keys at the top level are the author's, and are ignored."""
    if not isinstance(document, Mapping) or document.get("format") != FORMAT:
        raise InputError(f'A plan is a JSON object with "format": "{FORMAT}".')
    _require(document, _KEYS, "The plan")
    files, functions, sums = (
        _list(document[key], f'"{key}"') for key in ("files", "functions", "transmissions")
    )
    LARGEST.check(ivs=len(files) * len(functions), transmissions=len(sums))
    plan = Plan(
        _integer(document["workers"], '"workers"'),
        tuple(_workers(holders, f"File {n}") for n, holders in enumerate(files)),
        tuple(_workers(reducers, f"Function {q}") for q, reducers in enumerate(functions)),
        tuple(_transmission(sent, f"Transmission {index}") for index, sent in enumerate(sums)),
    )
    check_form(plan)
    return plan


def _transmission(value: Any, where: str) -> Transmission:
    _check_keys(value, Transmission._fields, Transmission._fields, where)
    terms = []
    for index, term in enumerate(_list(value["terms"], f'{where}: "terms"')):
        at = f"{where}, term {index}"
        _check_keys(term, ("function", "file"), Term._fields, at)
        terms.append(Term(**{key: _integer(item, f'{at}: "{key}"') for key, item in term.items()}))
    sender = _integer(value["sender"], f'{where}: "sender"')
    return Transmission(sender, _workers(value["receivers"], f'{where}: "receivers"'), tuple(terms))


def _check_keys(value: Any, required: Collection[str], known: Collection[str], where: str) -> None:
    if not isinstance(value, Mapping):
        raise InputError(f"{where} must be an object with the keys {', '.join(known)}.")
    for key in value:
        if key not in known:
            raise InputError(f"{where}: {unknown('key', str(key)[:40], known)}")
    _require(value, required, where)


def _require(value: Mapping[str, Any], keys: Collection[str], where: str) -> None:
    for key in keys:
        if key not in value:
            raise InputError(f'{where} lacks the key "{key}".')


def _workers(value: Any, where: str) -> tuple[int, ...]:
    each = f"{where}: each worker"
    return tuple(sorted([_integer(worker, each) for worker in _list(value, where)]))


def _list(value: Any, where: str) -> Collection[Any]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{where} must be a list, not {value!r:.40}.")
    return value


def _integer(value: Any, where: str) -> int:
    if type(value) is int:
        return value
    # Numerical tools write 3.0 for 3, and schemes built on numpy return its integers.
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool):
        raise InputError(f"{where} must be a whole number, not {value!r:.40}.")
    return int(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"An object has the key {key!r:.40} twice. Keep one.")
        found[key] = value
    return found
