"""A plan for input that is placed already: the scheme options may change all but who holds what."""

from contextlib import suppress
from dataclasses import replace

from netcdc.config import Config
from netcdc.designs.design import Design
from netcdc.designs.masks import mask
from netcdc.designs.matching import match
from netcdc.errors import NoSuchScheme
from netcdc.plans import measures
from netcdc.plans.plan import Plan, Transmission
from netcdc.plans.sizes import LARGEST
from netcdc.plans.verifier import verify
from netcdc.schemes import greedy, pairing, planner
from netcdc.schemes.choice import Choice, choose, on_design, refuse_contradictions, scheme_name
from netcdc.schemes.drafts import Placement
from netcdc.schemes.offers import ON_PAIRS, ON_PLACEMENTS, ON_SUBSETS, Offer, constructed
from netcdc.schemes.planner import Candidate, Goal

_ON_ANY_PLACEMENT = (None, "greedy", *ON_PAIRS, *ON_SUBSETS, *ON_PLACEMENTS)
_REMEDY = "Leave out the scheme options, or place the input again with these."


def choose_on(placed: Choice, config: Config, goal: Goal) -> Choice:
    """The verified plan that the options ask for, with the files of `placed` in their order.

    Each file's holders are among those that it has in `placed`. They are all of those, unless the
    options name a placement with fewer replicas, as `classic` does.
    """
    workers = placed.plan.workers
    if config.workers not in (None, workers):
        raise NoSuchScheme(
            f"--workers {config.workers} does not fit the dataset, which is on {workers} workers. "
            "Drop --workers, or place the input again with it."
        )
    config = replace(config, scheme=scheme_name(config))
    if config.plan or config.design:
        choice = choose(config, combines=goal.combines, cascades=goal.cascades)
        return _renumbered(choice, placed)
    config = replace(config, workers=workers)
    if config.strength and not config.scheme and placed.scheme in ON_SUBSETS:
        config = replace(config, scheme=placed.scheme)
    refuse_contradictions(config)
    if config.scheme not in _ON_ANY_PLACEMENT:
        return _renumbered(_on_own_placement(placed, config, goal), placed)
    choice = _on_placement(placed, config, goal)
    _check_sizes(config, choice)
    if choice.plan is not placed.plan:
        verify(choice.plan)
    return choice


def _on_own_placement(placed: Choice, config: Config, goal: Goal) -> Choice:
    """A scheme that makes its own placement is offered the dataset's sizes."""
    if config.scheme != "classic":
        config = replace(config, replicas=config.replicas or round(measures.replicas(placed.plan)))
    if config.scheme == placed.scheme:
        config = replace(config, reducers=config.reducers or round(measures.reducers(placed.plan)))
    try:
        return choose(config, combines=goal.combines, cascades=goal.cascades)
    except NoSuchScheme as error:
        raise type(error)(
            f"{config.scheme} cannot run on the dataset, which was placed for {placed.label}. "
            f"{error} {_REMEDY}"
        ) from None


def _on_placement(placed: Choice, config: Config, goal: Goal) -> Choice:
    scheme, own_reducers = config.scheme, measures.reducers(placed.plan)
    if scheme in ON_PLACEMENTS:
        # As without a dataset, a strength gives the baseline the reducers of `subsets`.
        is_strong = config.strength not in (None, 2)
        by_subsets = is_strong or (config.strength and placed.scheme in ON_SUBSETS)
        coded = _on_placement(
            placed, replace(config, scheme="subsets" if by_subsets else None), goal
        )
        plan = ON_PLACEMENTS[scheme](Placement.of_plan(coded.plan), LARGEST).plan()
        return Choice(
            plan, scheme, placed.design, f"{scheme} on the dataset's placement, as asked."
        )
    keeps_strength = not (config.strength and scheme in ON_SUBSETS)
    if (
        scheme in (None, placed.scheme)
        and keeps_strength
        and config.reducers in (None, own_reducers)
    ):
        return replace(placed, reason=f"{placed.label}, for which the dataset was placed.")
    if scheme in (*ON_PAIRS, *ON_SUBSETS):
        return _on_blocks(placed, str(scheme), config.strength)
    return _with_reducers(placed, config.reducers or round(own_reducers), scheme, goal)


def _on_blocks(placed: Choice, scheme: str, strength: int | None) -> Choice:
    """A scheme that takes a design, on the one whose blocks are the workers' files."""
    plan, name = placed.plan, placed.design
    points_of = plan.files_of
    if placed.scheme == "subsets-swapped":  # Its design's points are its functions.
        if scheme == placed.scheme:
            points_of = plan.functions_of
        else:
            name = None
    design = Design.of(name or "the dataset's placement", map(points_of, range(plan.workers)))
    try:
        choice = on_design(scheme, design, strength, "as asked")
    except NoSuchScheme as error:
        raise type(error)(f"{error} {_REMEDY}") from None
    return replace(_renumbered(choice, placed), design=name)


def _with_reducers(placed: Choice, reducers: int, scheme: str | None, goal: Goal) -> Choice:
    """The best of `greedy`, which fits any placement, and the schemes that have this one."""
    workers, files, _ = Placement.of_plan(placed.plan)
    replicas, budget = round(measures.replicas(placed.plan)), planner.budget(workers)
    offers = [] if scheme == "greedy" else constructed(workers, replicas, reducers)
    candidates = planner.draft_all(offers, budget)
    candidates = [each for each in candidates if list(each.draft.placement.files) == files]
    by_search = Offer("greedy", workers, replicas, reducers)
    candidates.append(Candidate(by_search, greedy.on_files(workers, files, reducers, LARGEST)))
    if reducers == 1:
        with suppress(NoSuchScheme):
            candidates.append(Candidate(by_search, pairing.paired(workers, files, budget)))
    offer, draft = planner.best(candidates, goal)
    reason = f"{offer.scheme} for s = {reducers} on the dataset's placement (load {draft.load})."
    return Choice(draft.plan(), offer.scheme, placed.design, reason)


def _check_sizes(config: Config, choice: Choice) -> None:
    replicas, reducers = measures.replicas(choice.plan), measures.reducers(choice.plan)
    if config.replicas not in (None, replicas):
        raise NoSuchScheme(
            f"--replicas {config.replicas} does not fit the dataset, which has {replicas}. "
            "Drop --replicas, or place the input again with it."
        )
    if config.reducers not in (None, reducers):
        raise NoSuchScheme(
            f"--reducers {config.reducers} does not fit {choice.scheme} on the dataset, which "
            f"gives {reducers}. Drop --reducers, or drop --scheme and --strength."
        )


def _renumbered(choice: Choice, placed: Choice) -> Choice:
    """The same plan, with each file given the number of a placed file that its holders have."""
    plan, held = choice.plan, list(map(mask, placed.plan.files))
    if (plan.workers, plan.files) == (placed.plan.workers, placed.plan.files):
        return choice
    numbers = []
    if (plan.workers, len(plan.files)) == (placed.plan.workers, len(held)):
        fitting = [
            [number for number, has in enumerate(held) if not needs & ~has]
            for needs in map(mask, plan.files)
        ]
        # A file keeps its number where it can.
        fitting = [[n, *each] if n in each else each for n, each in enumerate(fitting)]
        numbers = [number for number in match(fitting) if number is not None]
    if len(numbers) < len(held):
        raise NoSuchScheme(
            f"The dataset has another placement than {choice.label} needs: it was placed for "
            f"{placed.label}. {_REMEDY}"
        )
    files = dict(zip(numbers, plan.files, strict=True))
    transmissions = tuple(
        Transmission(sender, receivers, tuple(t._replace(file=numbers[t.file]) for t in terms))
        for sender, receivers, terms in plan.transmissions
    )
    ordered = tuple(files[number] for number in range(len(held)))
    return replace(choice, plan=Plan(plan.workers, ordered, plan.functions, transmissions))
