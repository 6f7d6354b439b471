"""Slow, plain answers that share no code with netcdc, and random plans to ask about."""

from collections import Counter
from fractions import Fraction
from functools import cache

from netcdc.plans.plan import Plan, Term, Transmission


@cache
def times(a, b):
    """Shift-and-add multiplication in GF(256), modulo 0x11D."""
    product = 0
    while b:
        product ^= a * (b & 1)
        a, b = (a << 1) ^ (0x11D if a & 0x80 else 0), b >> 1
    return product


def _reduce(row, basis):
    for pivot, base in basis:
        if weight := row.get(pivot):
            row = {
                key: value
                for key in row.keys() | base.keys()
                if (value := times(row.get(key, 0), base[pivot]) ^ times(base.get(key, 0), weight))
            }
    return row


def undecodable(plan):
    """Every (worker, function, file) that is needed and not in the span of what is heard."""
    cuts = {term[:2]: term.parts for sent in plan.transmissions for term in sent.terms}
    missing = set()
    for worker in range(plan.workers):
        basis = []
        for sent in plan.transmissions:
            if worker in sent.receivers:
                row = {t[:3]: t.coefficient for t in sent.terms if worker not in plan.files[t.file]}
                if row := _reduce(row, basis):
                    basis.append((min(row), row))
        missing |= {
            (worker, q, n)
            for q, reducers in enumerate(plan.functions)
            for n, holders in enumerate(plan.files)
            if worker in reducers and worker not in holders
            for part in range(cuts.get((q, n), 1))
            if _reduce({(q, n, part): 1}, basis)
        }
    return missing


def random_plan(rng):
    """Well formed and sendable; its sums are random, so it may or may not decode."""
    workers, parts = rng.randint(2, 4), rng.randint(1, 2)

    def some(items, most=None):
        return tuple(sorted(rng.sample(items, rng.randint(1, min(len(items), most or 99)))))

    files = tuple(some(range(workers)) for _ in range(rng.randint(1, 4)))
    functions = tuple(some(range(workers)) for _ in range(rng.randint(1, 3)))
    weights = rng.choice([[1], [1, 2], range(1, 256)])
    transmissions = []
    for _ in range(rng.randint(0, 6 * len(files) * len(functions) * parts)):
        sender = rng.choice(rng.choice(files))
        held = [
            (q, n, part)
            for q in range(len(functions))
            for n, holders in enumerate(files)
            if sender in holders
            for part in range(parts)
        ]
        terms = tuple(Term(*symbol, parts, rng.choice(weights)) for symbol in some(held, 4))
        receivers = some([k for k in range(workers) if k != sender])
        transmissions.append(Transmission(sender, receivers, terms))
    return Plan(workers, files, functions, tuple(transmissions))


def imbalance(plan):
    """How far any worker's count of files, or of functions, is from the mean, as a share of it."""
    worst = 0
    for sets in (plan.files, plan.functions):
        shares = Counter(worker for workers in sets for worker in workers)
        mean = Fraction(shares.total(), plan.workers)
        worst = max(worst, *(abs(shares[worker] / mean - 1) for worker in range(plan.workers)))
    return worst
