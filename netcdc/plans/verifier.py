"""The proof that a plan decodes: every worker can solve for every part that it needs."""

from collections import Counter
from collections.abc import Collection, Iterator

from netcdc.designs.masks import mask, members, transpose
from netcdc.designs.refusals import MAX_WORKERS, refuse_above
from netcdc.errors import CheckError, InputError
from netcdc.plans.gc_pause import gc_paused
from netcdc.plans.plan import Plan, Transmission
from netcdc.plans.sizes import LARGEST
from netcdc.plans.systems import Solver, compile_systems

Cuts = dict[tuple[int, int], int]  # The `parts` of each IV in use, by (function, file).
Decoders = dict[tuple[int, ...], int]  # The mask of workers that get each part.


@gc_paused()
def verify(plan: Plan) -> None:
    """Raise InputError if the plan is malformed, and CheckError if it does not decode."""
    cuts = check_form(plan)
    holders = [mask(workers) for workers in plan.files]
    decoders = _decode_at_sight(plan, holders)
    stuck = 0
    for _, _, _, workers in _unserved(plan, holders, cuts, decoders):
        stuck |= workers
    if not stuck:
        return
    _decode_by_elimination(plan, members(stuck), decoders)
    for function, file, part, workers in _unserved(plan, holders, cuts, decoders):
        parts = cuts.get((function, file), 1)
        which = f"part {part} (of {parts}) of " if parts > 1 else ""
        cause = (
            "the transmissions that it receives do not determine it"
            if (function, file) in cuts
            else "no transmission carries it"
        )
        raise CheckError(
            f"The plan does not decode: worker {members(workers)[0]} needs {which}the IV "
            f"v[{function},{file}] (function {function}, file {file}), but {cause}."
        )


def check_form(plan: Plan) -> Cuts:
    """Check sizes, ranges and the rules on `parts`. Returns how each IV in use is cut."""
    if plan.workers < 1 or not plan.files or not plan.functions:
        raise InputError("A plan needs at least one worker, one file and one function.")
    refuse_above(MAX_WORKERS, plan.workers, "workers")
    LARGEST.check(
        ivs=len(plan.files) * len(plan.functions),
        transmissions=len(plan.transmissions),
        terms=sum(len(sent.terms) for sent in plan.transmissions),
        work=sum(len(sent.terms) * len(sent.receivers) for sent in plan.transmissions),
    )
    for kind, sets in (("File", plan.files), ("Function", plan.functions)):
        for index, workers in enumerate(sets):
            if fault := _fault_in_workers(workers, plan.workers):
                raise InputError(f"{kind} {index} {fault}.")
    cuts: Cuts = {}
    for index, sent in enumerate(plan.transmissions):
        if fault := _fault_in_transmission(sent, plan, cuts):
            raise InputError(f"Transmission {index} {fault}.")
    return cuts


def _fault_in_workers(workers: Collection[int], count: int, role: str = "worker") -> str | None:
    if not workers:
        return f"lists no {role}"
    for worker in (min(workers), max(workers)):
        if not 0 <= worker < count:
            return _out_of_range(role, worker, count)
    return f"lists a {role} twice" if len(set(workers)) < len(workers) else None


def _fault_in_transmission(sent: Transmission, plan: Plan, cuts: Cuts) -> str | None:
    if not 0 <= sent.sender < plan.workers:
        return _out_of_range("sender", sent.sender, plan.workers)
    if fault := _fault_in_workers(sent.receivers, plan.workers, "receiver"):
        return fault
    if sent.sender in sent.receivers:
        return f"lists its sender, worker {sent.sender}, as a receiver"
    if not sent.terms:
        return "has no terms"
    for function, file, part, parts, coefficient in sent.terms:
        if not 0 <= function < len(plan.functions):
            return _out_of_range("function", function, len(plan.functions))
        if not 0 <= file < len(plan.files):
            return _out_of_range("file", file, len(plan.files))
        if not 1 <= parts <= LARGEST.terms:
            return f"has parts {parts}, which must be from 1 to {LARGEST.terms:,}"
        if not 0 <= part < parts:
            return _out_of_range("part", part, parts)
        if not 1 <= coefficient <= 255:
            return f"has coefficient {coefficient}, which must be from 1 to 255"
        if parts != sent.terms[0].parts:
            return f"mixes parts {sent.terms[0].parts} and {parts}; its terms must be cut alike"
        if (earlier := cuts.setdefault((function, file), parts)) != parts:
            return f"cuts v[{function},{file}] into {parts} parts; an earlier one has {earlier}"
    if len({term[:4] for term in sent.terms}) < len(sent.terms):
        return "has the same part in two terms; merge them"
    return None


def _out_of_range(what: str, index: int, count: int) -> str:
    return f"names {what} {index}, but {what}s run from 0 to {count - 1}"


def _decode_at_sight(plan: Plan, holders: list[int]) -> Decoders:
    """A receiver that lacks just one term of a sum gets it. This settles most XOR plans."""
    decoders: Decoders = {}
    for index, (sender, receivers, terms) in enumerate(plan.transmissions):
        lack_some = lack_several = 0
        for term in terms:
            if not holders[term.file] >> int(sender) & 1:
                raise CheckError(
                    f"Transmission {index} cannot be sent: it uses v[{term.function},{term.file}], "
                    f"but its sender, worker {sender}, does not hold file {term.file}."
                )
            lack_several |= lack_some & ~holders[term.file]
            lack_some |= ~holders[term.file]
        able = mask(receivers) & ~lack_several
        for term in terms:
            decoders[term[:4]] = decoders.get(term[:4], 0) | able & ~holders[term.file]
    return decoders


def _decode_by_elimination(plan: Plan, workers: tuple[int, ...], decoders: Decoders) -> None:
    inboxes: list[list[Transmission]] = [[] for _ in range(plan.workers)]
    uses = Counter(term[:4] for sent in plan.transmissions for term in sent.terms)
    for sent in plan.transmissions:
        # A sum that shares no part with another gives nothing more than it gave at sight.
        if any(uses[term[:4]] > 1 for term in sent.terms):
            for receiver in sent.receivers:
                inboxes[receiver].append(sent)
    files, functions = transpose(plan.files, plan.workers), transpose(plan.functions, plan.workers)
    solver = Solver()
    for worker in workers:
        held, reduced = members(files[worker]), members(functions[worker])
        for system in compile_systems(inboxes[worker], held, reduced, solver):
            for part in system.outputs:
                decoders[part] |= 1 << worker


def _unserved(
    plan: Plan, holders: list[int], cuts: Cuts, decoders: Decoders
) -> Iterator[tuple[int, int, int, int]]:
    """(function, file, part, workers) for each part that some workers need and do not get."""
    for function, reducers in enumerate(map(mask, plan.functions)):
        for file, holding in enumerate(holders):
            needers, parts = reducers & ~holding, cuts.get((function, file), 1)
            for part in range(parts):
                if missing := needers & ~decoders.get((function, file, part, parts), 0):
                    yield function, file, part, missing
                    needers ^= missing
                if not needers:
                    break
