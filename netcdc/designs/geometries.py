"""Designs from finite fields. Each function returns blocks, given parameters that exist."""

from collections.abc import Iterator, Sequence
from itertools import product

from netcdc.designs.design import BlockList
from netcdc.fields import Field, tables

Vector = Sequence[int]


def projective(dimension: int, q: int) -> BlockList:
    points = _directions(dimension + 1, q)
    return [_where(values, 0) for values in _dot_products(points, points, q)]


def affine(dimension: int, q: int) -> BlockList:
    points = list(product(range(q), repeat=dimension))
    products = _dot_products(_directions(dimension, q), points, q)
    return [_where(values, level) for values in products for level in range(q)]


def paley(q: int) -> BlockList:
    field = Field(q)
    return [[field.add(square, shift) for square in field.powers[::2]] for shift in range(q)]


def inversive(q: int) -> BlockList:
    """The images of the line over GF(q) inside the projective line over GF(q²)."""
    field, infinity = Field(q * q), q * q
    elements = range(infinity)
    moves = (  # x + 1, g·x and 1/x generate every fractional linear map.
        [*(field.add(x, 1) for x in elements), infinity],
        [*(field.multiply(x, field.powers[1]) for x in elements), infinity],
        [infinity, *(field.divide(1, x) for x in elements[1:]), 0],
    )
    circles = [frozenset([0, infinity, *field.powers[:: q + 1]])]
    seen = set(circles)
    for circle in circles:  # Grows as the search goes.
        for move in moves:
            if (image := frozenset(move[x] for x in circle)) not in seen:
                seen.add(image)
                circles.append(image)
    return sorted(map(sorted, circles))


def transversal(t: int, groups: int, q: int) -> BlockList:
    """The words of an MDS code of dimension t: any t positions take each value once."""
    messages = list(product(range(q), repeat=t))
    words: Sequence[Vector]
    if groups <= t + 1:  # One check digit is enough, and needs no field.
        words = [(*message, -sum(message) % q)[:groups] for message in messages]
    else:
        _, times = tables(q)
        forms = [[1] for _ in range(q)]  # The value at x of a polynomial of degree below t.
        for x, form in enumerate(forms):
            while len(form) < t:
                form.append(times[form[-1]][x])
        # Its leading coefficient; and for t = 3 with q even, its middle one.
        forms += [[int(place == t - back) for place in range(t)] for back in (1, 2)]
        words = list(_dot_products(messages, forms[:groups], q))
    return [[group * q + value for group, value in enumerate(word)] for word in words]


def _directions(length: int, q: int) -> list[Vector]:
    """The non-zero vectors up to scale: those whose first non-zero coordinate is 1."""
    return [
        (0,) * zeros + (1, *rest)
        for zeros in reversed(range(length))
        for rest in product(range(q), repeat=length - zeros - 1)
    ]


def _dot_products(forms: Sequence[Vector], points: Sequence[Vector], q: int) -> Iterator[list[int]]:
    """For each form, its value at every point."""
    plus, times = tables(q)
    columns = list(zip(*points, strict=True))
    for form in forms:
        values = [0] * len(points)
        for weight, column in zip(form, columns, strict=True):
            scaled = times[weight]
            values = [plus[value][scaled[x]] for value, x in zip(values, column, strict=True)]
        yield values


def _where(values: list[int], level: int) -> list[int]:
    return [point for point, value in enumerate(values) if value == level]
