"""From the scheme options to one verified plan."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any

from netcdc.config import Config, flag
from netcdc.designs.analysis import classify
from netcdc.designs.catalogue import build_design, catalogue
from netcdc.designs.design import Design
from netcdc.designs.refusals import MAX_WORKERS, refuse_above
from netcdc.errors import CheckError, InputError, NoSuchScheme, TooLarge, unknown
from netcdc.plans import measures
from netcdc.plans.files import read_plan
from netcdc.plans.gc_pause import gc_paused
from netcdc.plans.plan import Plan
from netcdc.plans.sizes import LARGEST
from netcdc.plans.verifier import verify
from netcdc.schemes import offers, planner, uncoded
from netcdc.schemes.custom import build_custom, is_custom
from netcdc.schemes.drafts import Placement
from netcdc.schemes.offers import ON_PLACEMENTS, ON_SIZES, ON_SUBSETS, SCHEMES, Offer
from netcdc.schemes.planner import Candidate, Goal, Planner

DEFAULT_DESIGN = "pg:2,2"
DEFAULT_WORKERS = 7  # Those of the default design.


@dataclass(frozen=True)
class Choice:
    plan: Plan
    scheme: str
    design: str | None
    reason: str

    @property
    def label(self) -> str:
        return f"{self.scheme} on {self.design}" if self.design else self.scheme


@gc_paused()
def choose(config: Config, *, combines: bool = False, cascades: bool = False) -> Choice:
    """The verified plan that the options ask for.

    `combines`: the job has a combiner, so the planner weighs bytes and not load.
    `cascades`: the job has several rounds, so it prefers reducers that are the next holders.
    """
    config = replace(config, scheme=scheme_name(config))
    refuse_contradictions(config)
    goal = Goal(combines, cascades)
    if config.scheme in ON_PLACEMENTS:
        choice = _baseline(config.scheme, config, goal)
    elif config.scheme == "classic":
        choice = _classic(config)
    else:
        choice = _coded(config, goal)
    _check_choice(config, choice)
    return choice


def scheme_name(config: Config) -> str | None:
    if not config.scheme or is_custom(config.scheme):
        return config.scheme
    if (name := config.scheme.lower().replace("_", "-")) not in SCHEMES:
        raise unknown("scheme", name, SCHEMES)
    return name


def _check_choice(config: Config, choice: Choice) -> None:
    _check_sizes(config, choice)
    try:
        verify(choice.plan)
    except CheckError as error:
        raise CheckError(f"{config.plan or choice.scheme}: {error}") from None


def build_plan(**options: Any) -> Plan:
    """The verified plan for the scheme options of `netcdc plan`, like design="pg:2,2"."""
    return choose(Config.from_options(options)).plan


def refuse_contradictions(config: Config) -> None:
    scheme = config.scheme or ""
    if config.plan and config.design:
        raise InputError("--plan and --design both fix the placement. Keep one.")
    if config.plan and scheme not in ("", "classic", *ON_PLACEMENTS):
        raise InputError(
            f"--plan and --scheme {scheme} both fix the transmissions. Keep one; only the uncoded "
            "baselines run on the placement of a plan."
        )
    if config.design and (scheme in ON_SIZES or is_custom(scheme)):
        raise NoSuchScheme(
            f"The scheme {scheme} makes its own placement. Drop --design, and give --workers, "
            "--replicas and --reducers."
        )
    takes_strength = scheme in (*ON_SUBSETS, *ON_PLACEMENTS) and not config.plan
    if config.strength not in (None, 2) and not takes_strength:
        raise NoSuchScheme("--strength is for --scheme subsets or subsets-swapped. Name one.")
    sizes = {"replicas": config.replicas, "reducers": config.reducers}
    for name, size in sizes.items():
        if size and not (config.workers or config.design or config.plan):
            raise InputError(f"{flag(name)} needs --workers too.")
        if size and config.workers and size > config.workers:
            raise NoSuchScheme(
                f"{flag(name)} {size} is more than the {config.workers} workers. "
                f"Use {config.workers} or less."
            )
    refuse_above(MAX_WORKERS, config.workers or 0, "workers")


def _check_sizes(config: Config, choice: Choice) -> None:
    plan = choice.plan
    for name, asked, actual in (
        ("workers", config.workers, Fraction(plan.workers)),
        ("replicas", config.replicas, measures.replicas(plan)),
        ("reducers", config.reducers, measures.reducers(plan)),
    ):
        if asked not in (None, actual):
            source = config.plan or config.design or choice.scheme
            raise NoSuchScheme(
                f"{flag(name)} {asked} does not fit {source}, which has {actual}. "
                f"Drop {flag(name)}, or give only sizes and let the planner choose."
            )


def _baseline(scheme: str, config: Config, goal: Goal) -> Choice:
    """Send uncoded on whatever placement the other options give."""
    strong = config.strength not in (None, 2)
    if config.design and not strong:  # The coded plan is not needed, and may be too large.
        design = build_design(config.design)
        placement, name = Placement.of_design(design), design.name
        plan = ON_PLACEMENTS[scheme](placement, LARGEST).plan()
        return Choice(plan, scheme, name, f"{scheme} on the placement of {name}, as asked.")
    coded = _coded(replace(config, scheme="subsets" if strong else None), goal)
    plan = ON_PLACEMENTS[scheme](Placement.of_plan(coded.plan), LARGEST).plan()
    return Choice(plan, scheme, coded.design, f"{scheme} on the placement of {coded.reason}")


def _classic(config: Config) -> Choice:
    workers = config.workers or DEFAULT_WORKERS
    if config.design:
        workers = len(build_design(config.design).blocks)
    elif config.plan:
        workers = _own(config.plan, config).plan.workers
    plan = uncoded.classic(workers, LARGEST).plan()
    return Choice(plan, "classic", None, f"classic MapReduce on {workers} workers, as asked.")


def _coded(config: Config, goal: Goal) -> Choice:
    scheme = config.scheme
    if config.plan:
        return _own(config.plan, config)
    if scheme and is_custom(scheme):
        return _own(scheme, config)
    if config.design or not (config.workers or scheme in ON_SIZES):
        design = build_design(config.design or DEFAULT_DESIGN)
        why = "as asked" if config.design else "the default design"
        return on_design(scheme or "design", design, config.strength, why)
    workers = config.workers or DEFAULT_WORKERS
    return _named(scheme, workers, config, goal) if scheme else _planned(workers, config, goal)


def _replicas(workers: int, config: Config) -> int:
    return config.replicas or Planner(workers, config.reducers).default_replicas()


def _own(source: str, config: Config) -> Choice:
    if not is_custom(source):
        return Choice(read_plan(source), "plan", None, f"the plan in {source}, as asked.")
    workers = config.workers or DEFAULT_WORKERS
    r = _replicas(workers, config)
    plan = build_custom(source, workers, r, config.reducers or r)
    # A scheme may disregard the sizes that it is offered.
    sizes = f"K = {plan.workers}, r = {measures.replicas(plan)} and s = {measures.reducers(plan)}"
    return Choice(plan, source.rpartition("/")[2], None, f"{source}, whose plan has {sizes}.")


def on_design(scheme: str, design: Design, asked_strength: int | None, why: str) -> Choice:
    strength, label = asked_strength or 2, f"{scheme} on {design.name}"
    if scheme in ON_SUBSETS:
        if not asked_strength and (shape := classify(design)):
            strength = shape.strength
        label += f" with t = {strength}"
    try:
        plan = offers.draft_on_design(scheme, design, strength, LARGEST).plan()
    except TooLarge as error:
        raise TooLarge(f"Cannot build {label}. {error} Use a smaller design.") from None
    return Choice(plan, scheme, design.name, f"{label}, {why}.")


def _planned(workers: int, config: Config, goal: Goal) -> Choice:
    options = Planner(workers, config.reducers)
    candidates = options.candidates(config.replicas or options.default_replicas())
    offer, draft = planner.best(candidates, goal)
    merit = "the fewest estimated bytes after combining" if goal.combines else "the best load"
    reason = (
        f"{offer}, which has {merit} for its size (load {draft.load}, {draft.transmissions:,} "
        f"transmissions) among {len(candidates)} even plans with K = {workers}, "
        f"r = {offer.replicas} and s = {offer.reducers}"
    )
    if goal.cascades and offer.replicas == offer.reducers:
        reason += ", preferring those that leave each round's output in place"
    if not config.replicas and offer.replicas > 1:
        reason += f"; no smaller r was found to reach a load of {planner.TARGET_LOAD}"
    return Choice(draft.plan(), offer.scheme, offer.design, reason + ".")


def _named(scheme: str, workers: int, config: Config, goal: Goal) -> Choice:
    """A scheme was named with sizes alone, so its design, and perhaps r, are ours to pick."""
    if scheme in (*ON_SUBSETS, "symmetric"):
        fitting = _with_fewest_replicas(scheme, workers, config)
    else:
        fitting = _at_any_sizes(scheme, workers, config)
    # If none of them can be built, trying the first again says why.
    candidates = planner.draft_all(fitting, LARGEST) or [_candidate(fitting[0])]
    offer, draft = planner.best(candidates, goal)
    reason = f"{offer} for K = {workers}, r = {offer.replicas} and s = {offer.reducers}"
    reason += f", the best of {len(fitting)} designs" if len(fitting) > 1 else ", as asked"
    return Choice(draft.plan(), scheme, offer.design, reason + ".")


def _with_fewest_replicas(scheme: str, workers: int, config: Config) -> list[Offer]:
    """The offers of a scheme that only the catalogued designs give."""
    fitting = [
        offer
        for offer in offers.catalogued(workers)
        if offer.scheme == scheme
        and config.replicas in (None, offer.replicas)
        and config.reducers in (None, offer.reducers)
        and config.strength in (None, offer.strength)
    ]
    if not fitting:
        raise _no_design(scheme, workers, config)
    fewest = min(offer.replicas for offer in fitting)
    return [offer for offer in fitting if offer.replicas == fewest]


def _at_any_sizes(scheme: str, workers: int, config: Config) -> list[Offer]:
    """The offers of a scheme that makes its own placement, or takes a searched one."""
    r = _replicas(workers, config)
    if scheme in ("hypercube", "pda") and not config.replicas:
        divisors = [d for d in range(2, workers) if workers % d == 0]
        wanted = config.reducers if scheme == "hypercube" and config.reducers else r
        r = min(divisors, key=lambda d: abs(d - wanted), default=r)
    s = config.reducers or r
    if scheme in ON_SIZES:
        return [Offer(scheme, workers, r, s)]
    if r != s:
        raise NoSuchScheme(
            f"The scheme {scheme} needs s = r. Use --reducers {r}, or drop --scheme."
        )
    every = chain(offers.constructed(workers, r, s), offers.searched(workers, r, s))
    return [offer for offer in every if offer.scheme == scheme]


def _candidate(offer: Offer) -> Candidate:
    try:
        return Candidate(offer, offer.draft(LARGEST))
    except TooLarge as error:
        raise TooLarge(
            f"Cannot build {offer} for K = {offer.workers}, r = {offer.replicas} and "
            f"s = {offer.reducers}. {error} Use smaller sizes, or drop --scheme."
        ) from None


def _no_design(scheme: str, workers: int, config: Config) -> NoSuchScheme:
    def distance(offer: Offer) -> int:
        asked = (workers, config.replicas, config.reducers, config.strength)
        actual = (offer.workers, offer.replicas, offer.reducers, offer.strength)
        return sum(abs(a - b) for a, b in zip(asked, actual, strict=True) if a)

    def as_options(offer: Offer) -> str:
        strength = f" --strength {offer.strength}" if scheme in ON_SUBSETS else ""
        sizes = f"K = {offer.workers}, r = {offer.replicas}, s = {offer.reducers}"
        return f"--design {offer.design}{strength} ({sizes})"

    counts = sorted({entry.shape.workers for entry in catalogue()}, key=lambda k: abs(k - workers))
    every = (o for count in counts[:16] for o in offers.catalogued(count) if o.scheme == scheme)
    near = map(as_options, sorted(every, key=distance)[:2])
    return NoSuchScheme(
        f"No built-in design gives the scheme {scheme} these sizes on {workers} workers. "
        f"Nearest: {', or '.join(near)}."
    )
