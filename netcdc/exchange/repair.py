"""Plans that make up for what lost workers did not send, or no longer hold."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from netcdc.errors import WorkerLost
from netcdc.plans.plan import Part, Plan, Term, Transmission

Holders = Callable[[Part], Sequence[int]]


class Orphaned(WorkerLost):
    """Some file or function has lost all its workers."""


def patch(needers: Mapping[Part, Sequence[int]], holders: Holders) -> tuple[Transmission, ...]:
    """Each missing part goes once, uncoded, from the least burdened of its living `holders`."""
    burden, transmissions = Counter[int](), []
    for part, receivers in sorted(needers.items()):
        senders = holders(part)
        if not senders:
            raise Orphaned(f"Data of file {part.file} was only on lost workers")
        sender = min(senders, key=burden.__getitem__)
        burden[sender] += 1
        transmissions.append(Transmission(sender, tuple(receivers), (Term(*part),)))
    return tuple(transmissions)


def survivor_plan(plan: Plan, survivors: Sequence[int]) -> Plan:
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
