"""Every scheme that fits some sizes, built, verified and measured side by side."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from netcdc import quantities
from netcdc.config import Config
from netcdc.errors import InputError, NoSuchScheme, TooLarge
from netcdc.plans import measures
from netcdc.plans.gc_pause import gc_paused
from netcdc.plans.link_time import predict
from netcdc.plans.plan import Plan
from netcdc.plans.sizes import LARGEST, Limit
from netcdc.plans.summary import summarise
from netcdc.plans.verifier import verify
from netcdc.schemes import offers, planner
from netcdc.schemes.choice import Choice, choose
from netcdc.schemes.custom import is_custom
from netcdc.schemes.drafts import Placement
from netcdc.schemes.offers import ON_PLACEMENTS, ON_SIZES, ON_SUBSETS, Offer
from netcdc.schemes.verdict import verdict

ComparisonRow = dict[str, Any]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# Dozens of plans are built for one table, so each is held well below the largest.
LIMIT = Limit(ivs=100_000, transmissions=60_000, terms=120_000, work=2_000_000)
# Designs that copy each file more often than this, or to all workers but one, must be asked for.
MOST_COPIES = 16
DEFAULT_SIZE = "100MB"


@dataclass
class Comparison:
    rows: list[ComparisonRow] = field(default_factory=list)  # By r, then s, then load.
    notes: list[str] = field(default_factory=list)  # What was left out, and what would win.


@gc_paused()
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
    data_bytes = _read_size(DEFAULT_SIZE if size is None else size)

    own = [(name, choose(replace(sizes, design=name))) for name in _names(designs)]
    own += [(os.path.basename(name), choose(replace(sizes, plan=name))) for name in _names(plans)]
    sizes = _completed(sizes, own[0][1].plan if own else None)
    own += [_own_scheme(name, sizes) for name in _names(schemes)]
    comparison = Comparison()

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
    for label, choice in own:
        add(choice.scheme, label, choice.plan)
        if choice.plan.workers != sizes.workers:
            comparison.notes.append(
                f"{label} has {choice.plan.workers} workers; the built-in schemes are shown for "
                f"{sizes.workers}."
            )
    for label, choice in [(chosen.design or chosen.scheme, chosen), *own]:
        for baseline, deliver in ON_PLACEMENTS.items():
            try:
                add(baseline, label, deliver(Placement.of_plan(choice.plan), LIMIT).plan())
            except TooLarge as error:
                comparison.notes.append(f"Left out {baseline} on {label}: {error}")
    comparison.rows.sort(key=lambda row: (row["replicas"], row["reducers"], row["load"]))
    if network.rate:
        comparison.notes.append(verdict(comparison.rows))
    return comparison


def _completed(sizes: Config, first: Plan | None) -> Config:
    """The user's first design or plan gives K, and r where the planner cannot choose it."""
    if first is None:
        if not sizes.workers:
            raise InputError("Say what to compare: give --workers K.")
        return sizes
    if first.workers > planner.BUDGET_WORKERS:
        sizes = replace(sizes, replicas=round(measures.replicas(first)))
    return replace(sizes, workers=first.workers)


def _own_scheme(name: str, sizes: Config) -> tuple[str, Choice]:
    if not is_custom(name):
        raise InputError(
            f"--scheme {name} is not FILE.py:FUNCTION. Built-in schemes are always compared."
        )
    choice = choose(replace(sizes, scheme=name))
    return choice.scheme, choice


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
    rivals = [*fitting, *offers.searched(workers, r, s)]
    for scheme in ("design", "design-tight"):
        same = [o for o in rivals if (o.scheme, o.replicas, o.reducers) == (scheme, r, s)]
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
