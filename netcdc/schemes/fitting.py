"""A plan for input that is placed already: the scheme options may change all but who holds what."""

from dataclasses import replace

from netcdc.config import Config
from netcdc.designs.design import Design
from netcdc.designs.masks import mask
from netcdc.designs.matching import match
from netcdc.errors import NoSuchScheme
from netcdc.plans import measures
from netcdc.plans.plan import Plan, Transmission
from netcdc.plans.sizes import LARGEST
from netcdc.schemes import greedy, planner
from netcdc.schemes.choice import Choice, check_choice, choose, on_design, scheme_name
from netcdc.schemes.drafts import Placement
from netcdc.schemes.offers import ON_PAIRS, ON_PLACEMENTS, ON_SUBSETS, Offer, constructed
from netcdc.schemes.planner import Candidate, Goal


def choose_on(placed: Choice, config: Config, goal: Goal) -> Choice:
    """The verified plan that the options ask for, with the files of `placed` in their order.

    Each file's holders are among those that it has in `placed`.
    """
    scheme = scheme_name(config)
    takes_any_placement = scheme in (None, "greedy", *ON_PAIRS, *ON_SUBSETS, *ON_PLACEMENTS)
    if takes_any_placement and not (config.plan or config.design):
        choice = _on_placement(placed, scheme, config, goal)
        if choice.plan is not placed.plan or config.replicas:
            check_choice(config, choice)
        return choice
    sizes = replace(config, workers=None if config.plan or config.design else placed.plan.workers)
    if sizes.workers and scheme != "classic":
        sizes = replace(sizes, replicas=config.replicas or round(measures.replicas(placed.plan)))
    return _renumbered(choose(sizes, combines=goal.combines, cascades=goal.cascades), placed)


def _on_placement(placed: Choice, scheme: str | None, config: Config, goal: Goal) -> Choice:
    plan = placed.plan
    if scheme in (*ON_PAIRS, *ON_SUBSETS):
        blocks = map(plan.files_of, range(plan.workers))
        design = Design.of(placed.design or "the dataset's placement", blocks)
        return on_design(str(scheme), design, config.strength, "as asked")
    reducers = config.reducers or round(measures.reducers(plan))
    if scheme != "greedy" and config.reducers in (None, measures.reducers(plan)):
        coded = replace(placed, reason=f"{placed.label}, for which the dataset was placed.")
    else:
        coded = _with_reducers(placed, reducers, scheme, goal)
    if scheme not in ON_PLACEMENTS:
        return coded
    uncoded = ON_PLACEMENTS[scheme](Placement.of_plan(coded.plan), LARGEST).plan()
    return Choice(uncoded, scheme, placed.design, f"{scheme} on the dataset's placement, as asked.")


def _with_reducers(placed: Choice, reducers: int, scheme: str | None, goal: Goal) -> Choice:
    """The best of `greedy`, which fits any placement, and the schemes that have this one."""
    workers, files, _ = Placement.of_plan(placed.plan)
    if reducers > workers:
        raise NoSuchScheme(f"--reducers {reducers} is more than the dataset's {workers} workers.")
    replicas = round(measures.replicas(placed.plan))
    offers = [] if scheme == "greedy" else constructed(workers, replicas, reducers)
    candidates = planner.draft_all(offers, planner.budget(workers))
    candidates = [each for each in candidates if list(each.draft.placement.files) == files]
    draft = greedy.on_files(workers, files, reducers, LARGEST)
    candidates.append(Candidate(Offer("greedy", workers, replicas, reducers), draft))
    offer, draft = planner.best(candidates, goal)
    reason = f"{offer.scheme} for s = {reducers} on the dataset's placement (load {draft.load})."
    return Choice(draft.plan(), offer.scheme, placed.design, reason)


def _renumbered(choice: Choice, placed: Choice) -> Choice:
    """The same plan, with each file given the number of a placed file that its holders have."""
    plan, held = choice.plan, list(map(mask, placed.plan.files))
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
            f"{placed.label}. Leave out the scheme options, or place the input again with these."
        )
    files = dict(zip(numbers, plan.files, strict=True))
    transmissions = tuple(
        Transmission(sender, receivers, tuple(t._replace(file=numbers[t.file]) for t in terms))
        for sender, receivers, terms in plan.transmissions
    )
    ordered = tuple(files[number] for number in range(len(held)))
    return replace(choice, plan=Plan(plan.workers, ordered, plan.functions, transmissions))
