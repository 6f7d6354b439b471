"""Between two rounds, the output of function q becomes slices of file q mod N."""

from netcdc.plans.plan import Plan, Term, Transmission


def next_file(plan: Plan, function: int) -> int:
    """The file that a function's output joins in the next round."""
    return function % len(plan.files)


def handover(plan: Plan) -> list[Transmission]:
    """One multicast for each output that some holder of its next file did not reduce."""
    moves = []
    for function, reducers in enumerate(plan.functions):
        file = next_file(plan, function)
        if lacking := tuple(holder for holder in plan.files[file] if holder not in reducers):
            sender = reducers[function % len(reducers)]  # Spreads the work over the replicas.
            moves.append(Transmission(sender, lacking, (Term(function, file),)))
    return moves
