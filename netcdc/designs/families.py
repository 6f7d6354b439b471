"""The built-in families: which parameters exist, what shape they give, and how to build them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from math import comb

from netcdc.designs import geometries, steiner
from netcdc.designs.design import BlockList, Shape
from netcdc.designs.refusals import MAX_WORKERS
from netcdc.fields import prime_power


@dataclass(frozen=True)
class Family:
    usage: str
    about: str
    condition: str
    shape: Callable[..., Shape | None]  # None where the family has no such design.
    build: Callable[..., BlockList]
    # Covers every member with up to MAX_WORKERS workers, and may cover more.
    candidates: Callable[[], Iterable[tuple[int, ...]]]


def _design(t: int, points: int, block_size: int, multiplicity: int = 1) -> Shape:
    workers = multiplicity * comb(points, t) // comb(block_size, t)
    return Shape(workers, points, block_size, t, multiplicity)


def _directions(length: int, q: int) -> int:
    return sum(q**power for power in range(length))


def _projective(d: int, q: int) -> Shape | None:
    if d < 2 or not prime_power(q):
        return None
    return _design(2, _directions(d + 1, q), _directions(d, q), _directions(d - 1, q))


def _affine(d: int, q: int) -> Shape | None:
    if d < 2 or not prime_power(q):
        return None
    t = 3 if q == 2 and d >= 3 else 2
    return _design(t, q**d, q ** (d - 1), _directions(d - t + 1, q))


def _paley(q: int) -> Shape | None:
    return _design(2, q, q // 2, q // 4) if q >= 7 and q % 4 == 3 and prime_power(q) else None


def _quadruples(n: int) -> Shape | None:
    return _design(3, n, 4) if n in [start << k for start in (4, 10) for k in range(12)] else None


def _witt(n: int) -> Shape | None:
    full, block_size = (12, 6) if n <= 12 else (24, 8)
    return _design(5 - full + n, n, block_size - full + n) if n in (11, 12, 22, 23, 24) else None


def _transversal(t: int, groups: int, q: int) -> Shape | None:
    from_polynomials = q + 1 + (t == 3 and q % 2 == 0) if prime_power(q) else 0
    if q < 2 or not 2 <= t <= groups <= max(t + 1, from_polynomials):
        return None
    return Shape(q**t, groups * q, groups, t, 1, q)


def _singles(stop: int) -> Callable[[], Iterable[tuple[int, ...]]]:
    return lambda: [(n,) for n in range(stop + 1)]


def _powers() -> list[tuple[int, int]]:
    return [(d, q) for d in range(2, 11) for q in range(2, 33) if q**d <= MAX_WORKERS]


def _subset_sizes() -> list[tuple[int, int]]:
    small = [(n, m) for n in range(4, 46) for m in range(2, n - 1) if comb(n, m) <= MAX_WORKERS]
    return small + [(n, n - 1) for n in range(3, MAX_WORKERS + 1)]


_GEOMETRY = "D must be at least 2, and Q a prime power"

FAMILIES = {
    "pg": Family(
        "pg:D,Q",
        "points and hyperplanes of the projective space PG(D,Q)",
        _GEOMETRY,
        _projective,
        geometries.projective,
        _powers,
    ),
    "ag": Family(
        "ag:D,Q",
        "points and hyperplanes of the affine space AG(D,Q)",
        _GEOMETRY,
        _affine,
        geometries.affine,
        _powers,
    ),
    "sts": Family(
        "sts:N",
        "Steiner triple system",
        "N must be 1 or 3 mod 6, and at least 7",
        lambda n: _design(2, n, 3) if n % 6 in (1, 3) and n >= 7 else None,
        steiner.triples,
        _singles(79),
    ),
    "paley": Family(
        "paley:Q",
        "translates of the squares in GF(Q)",
        "Q must be a prime power that is 3 mod 4, and at least 7",
        _paley,
        geometries.paley,
        _singles(MAX_WORKERS),
    ),
    "sqs": Family(
        "sqs:N",
        "Steiner quadruple system",
        "N must be 4 or 10 times a power of 2",
        _quadruples,
        steiner.quadruples,
        lambda: [(8,), (10,), (16,), (20,)],
    ),
    "inversive": Family(
        "inversive:Q",
        "circles of the inversive plane of order Q",
        "Q must be a prime power",
        lambda q: _design(3, q * q + 1, q + 1) if prime_power(q) else None,
        geometries.inversive,
        _singles(10),
    ),
    "witt": Family(
        "witt:N",
        "Witt design",
        "N must be 11, 12, 22, 23 or 24",
        _witt,
        steiner.witt,
        _singles(24),
    ),
    "complete": Family(
        "complete:N,M",
        "all M-subsets of N points",
        "M must be from 2 to N",
        lambda n, m: _design(m, n, m) if 2 <= m <= n else None,
        lambda n, m: combinations(range(n), m),
        _subset_sizes,
    ),
    "td": Family(
        "td:T,GROUPS,Q",
        "transversal T-design on groups of Q points",
        "T and Q must be at least 2, and GROUPS from T to T+1, or to Q+1 for a prime power Q",
        _transversal,
        geometries.transversal,
        lambda: [(t, groups, q) for t, q in _powers() for groups in range(t, max(t, q) + 3)],
    ),
}
