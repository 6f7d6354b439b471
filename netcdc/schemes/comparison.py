"""Every scheme that fits some sizes, built, verified and measured side by side."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import floor
from typing import Any

from netcdc import quantities
from netcdc.config import Config
from netcdc.errors import InputError, NoSuchScheme, TooLarge
from netcdc.plans.limits import predict
from netcdc.plans.plan import Plan
from netcdc.plans.sizes import LARGEST, Limit
from netcdc.plans.summary import summarise
from netcdc.plans.verifier import verify
from netcdc.schemes import offers, planner
from netcdc.schemes.choice import Choice, choose
from netcdc.schemes.custom import is_custom
from netcdc.schemes.drafts import Placement, collector_paused
from netcdc.schemes.offers import ON_PLACEMENTS, ON_SIZES, ON_SUBSETS, Offer

Row = dict[str, Any]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# Dozens of plans are built for one table, so each is held well below the largest.
LIMIT = Limit(ivs=100_000, transmissions=60_000, terms=120_000, work=2_000_000)
# Designs that copy each file more often than this, or to all workers but one, must be asked for.
MOST_COPIES = 16
DEFAULT_SIZE = "100MB"


@dataclass
class Comparison:
    rows: list[Row] = field(default_factory=list)  # By r, then s, then load.
    notes: list[str] = field(default_factory=list)  # What was left out, and what would win.


@collector_paused()
def compare(
    workers: int | str | None = None,
    replicas: int | str | None = None,
    reducers: int | str | None = None,
    *,
    designs: Paths = (),
    schemes: Paths = (),
    plans: Paths = (),
    topology: str | None = None,
    rate: str | None = None,
    rounds: int | str | None = None,
    size: int | str | None = None,
) -> Comparison:
    """Compare the built-in schemes with your own `designs`, `schemes` and `plans`.

    With a `rate`, each row also has the seconds that the links would need for `size` bytes.
    """
    sizes = Config.from_options({"workers": workers, "replicas": replicas, "reducers": reducers})
    network = Config.from_options({"topology": topology, "rate": rate, "rounds": rounds})
    if not network.rate and (topology, rounds, size) != (None, None, None):
        raise InputError("Predicting times needs --rate too, like --rate 100mbit.")
    data_bytes = _read_size(size or DEFAULT_SIZE)

    own = [choose(replace(sizes, design=design)) for design in _names(designs)]
    own += [choose(replace(sizes, plan=plan)) for plan in _names(plans)]
    if not (count := sizes.workers or (own and own[0].plan.workers)):
        raise InputError("Say what to compare: give --workers K.")
    sizes = replace(sizes, workers=count)
    labels = [*_names(designs), *map(os.path.basename, _names(plans))]
    comparison = Comparison()
    for scheme in _names(schemes):
        if not is_custom(scheme):
            raise InputError(
                f"--scheme {scheme} is not FILE.py:FUNCTION. Built-in schemes are always compared."
            )
        own.append(choose(replace(sizes, scheme=scheme)))
        labels.append(own[-1].scheme)

    def add(scheme: str, placement: str, plan: Plan, **more: Any) -> None:
        row = {"scheme": scheme, "placement": placement, "strength": None, "chosen": False}
        row |= more | summarise(plan)
        if network.rate:
            where = network.topology or "shared"
            times = predict(plan, where, network.rate, data_bytes, network.rounds or 1)
            row |= {f"{name}_seconds": value for name, value in times._asdict().items()}
        if not any({**row, "chosen": other["chosen"]} == other for other in comparison.rows):
            comparison.rows.append(row)

    chosen = choose(sizes)
    for offer, plan in _built_in(sizes, chosen, comparison.notes):
        strength = offer.strength if offer.scheme in ON_SUBSETS else None
        picked = (offer.scheme, offer.design, plan) == (chosen.scheme, chosen.design, chosen.plan)
        add(offer.scheme, offer.design or offer.scheme, plan, strength=strength, chosen=picked)
    for choice, label in zip(own, labels, strict=True):
        add(choice.scheme, label, choice.plan)
    for choice, label in [(chosen, chosen.design or chosen.scheme), *zip(own, labels, strict=True)]:
        for baseline, deliver in ON_PLACEMENTS.items():
            try:
                add(baseline, label, deliver(Placement.of_plan(choice.plan), LIMIT).plan())
            except TooLarge as error:
                comparison.notes.append(f"Left out {baseline} on {label}: {error}")
    comparison.rows.sort(key=lambda row: (row["replicas"], row["reducers"], row["load"]))
    if network.rate:
        comparison.notes.append(_verdict(comparison.rows))
    return comparison


def _names(paths: Paths) -> list[str]:
    return [
        os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def _read_size(size: int | str) -> int:
    try:
        return quantities.size(size)
    except ValueError as error:
        raise InputError(f"Bad --size {size!r}: {error}.") from None


def _built_in(sizes: Config, chosen: Choice, notes: list[str]) -> Iterator[tuple[Offer, Plan]]:
    """Designs of any r and s that were not ruled out, and the other schemes at the planner's."""
    workers = chosen.plan.workers
    r, s = len(chosen.plan.files[0]), len(chosen.plan.functions[0])
    fitting = [
        offer
        for offer in offers.catalogued(workers)
        if sizes.replicas in (None, offer.replicas)
        and sizes.reducers in (None, offer.reducers)
        and (
            offer.replicas == r
            or sizes.reducers
            or max(offer.replicas, offer.reducers) <= min(MOST_COPIES, workers - 2)
        )
    ]
    # Of the searched placements, each scheme shows its best, unless a design does as well.
    for scheme in ("design", "design-tight"):
        rivals = [*fitting, *offers.searched(workers, r, s)]
        same = [offer for offer in rivals if offer[:4] == (scheme, workers, r, s)]
        if candidates := planner.draft_all(same, LIMIT):
            fitting.append(planner.best(candidates, planner.Goal()).offer)
    fitting += [Offer(scheme, workers, r, s) for scheme in ON_SIZES]
    fitting.append(Offer("classic", workers, 1, 1))
    if chosen.scheme not in ON_SUBSETS:
        fitting.append(Offer(chosen.scheme, workers, r, s, chosen.design))
    for offer in dict.fromkeys(fitting):
        try:
            plan = offer.draft(LARGEST if offer.scheme == "classic" else LIMIT).plan()
        except NoSuchScheme as error:
            notes.append(f"Left out {offer}: {error}")
        else:
            verify(plan)
            yield offer, plan


def _verdict(rows: list[Row]) -> str:
    classic = next((row for row in rows if row["scheme"] == "classic"), None)
    rival = min((row for row in rows if row is not classic), key=lambda row: row["total_seconds"])
    name = f"{rival['scheme']} on {rival['placement']}".removesuffix(f" on {rival['scheme']}")
    if classic is None:
        return f"{name} would be fastest: {rival['total_seconds']:.3g} s."
    ours, theirs = rival["total_seconds"], classic["total_seconds"]
    if theirs <= ours * (1 + 1e-9):
        return (
            f"classic would win: {theirs:.3g} s against {ours:.3g} s for {name}, and it maps each "
            "file only once."
        )
    saved = classic["shuffle_seconds"] - rival["shuffle_seconds"] - rival["handover_seconds"]
    verdict = f"{name} would beat classic: {ours:.3g} s against {theirs:.3g} s."
    if saved > 0:
        rounds = floor((rival["placement_seconds"] - rival["handover_seconds"]) / saved)
        verdict += (
            " If the workers already hold one copy of the input, classic needs no placement, and "
            f"would win up to {rounds} round{'s' * (rounds != 1)}."
        ) * (rounds > 0)
    return verdict
