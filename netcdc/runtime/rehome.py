"""A plan for the survivors, once some file or function has lost all its workers."""

from collections import Counter
from collections.abc import Sequence

from netcdc.plans.plan import Plan, Term, Transmission


def rehome(plan: Plan, survivors: Sequence[int]) -> Plan:
    """The same files and functions, so the same output. Each IV is multicast once, uncoded."""
    files, functions = _cover(plan.files, survivors), _cover(plan.functions, survivors)
    transmissions = tuple(
        Transmission(holders[function % len(holders)], needers, (Term(function, file),))
        for function, reducers in enumerate(functions)
        for file, holders in enumerate(files)
        if (needers := tuple(worker for worker in reducers if worker not in holders))
    )
    return Plan(plan.workers, files, functions, transmissions)


def _cover(sets: Sequence[Sequence[int]], survivors: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    left = [tuple(worker for worker in workers if worker in survivors) for workers in sets]
    burden = Counter(worker for workers in left for worker in workers)
    for index, workers in enumerate(left):
        if not workers:
            left[index] = (min(survivors, key=burden.__getitem__),)
            burden.update(left[index])
    return tuple(left)
