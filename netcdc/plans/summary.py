"""A plan's figures by name, as `plan`, `verify` and `compare` print them."""

from typing import Any

from netcdc.plans import measures
from netcdc.plans.plan import Plan


def summarise(plan: Plan) -> dict[str, Any]:
    """Counts are ints; everything that can be fractional is an exact Fraction."""
    r, s = measures.replicas(plan), measures.reducers(plan)
    whole = r.denominator == s.denominator == 1
    return {
        "workers": plan.workers,
        "files": len(plan.files),
        "functions": len(plan.functions),
        "replicas": r,
        "reducers": s,
        "parts": measures.most_parts(plan),
        "field": measures.field(plan),
        "transmissions": len(plan.transmissions),
        "groups": measures.groups(plan),
        "load": measures.load(plan),
        "lower_bound": measures.lower_bound(plan),
        "equation5": measures.equation5(plan.workers, int(r), int(s)) if whole else None,
        "gain": measures.gain(plan),
        "multicast_load": measures.multicast_load(plan),
        "unicast_load": measures.unicast_load(plan),
    }
