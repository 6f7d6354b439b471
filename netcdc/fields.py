"""Finite fields: GF(q) for geometries, and GF(256) for buffers."""

from functools import cache
from itertools import product

POLYNOMIAL = 0x11D


def _powers_of_two() -> bytes:
    powers = [1]
    for _ in range(254):
        doubled = powers[-1] << 1
        powers.append(doubled ^ POLYNOMIAL if doubled > 255 else doubled)
    return bytes(powers)


_EXP = _powers_of_two() * 2
_LOG = bytes([255, *map(_EXP.index, range(1, 256))])  # Zero has no logarithm; 255 stands for it.

# TIMES[a][b] is a·b in GF(256), so `buffer.translate(TIMES[a])` scales a whole buffer.
TIMES = (bytes(256), *(_LOG.translate(_EXP[log : log + 255] + b"\0") for log in _LOG[1:]))
INVERSE = bytes([0, *(_EXP[255 - log] for log in _LOG[1:])])


def prime_power(order: int) -> tuple[int, int] | None:
    """The prime p and exponent e with p^e = order, if there are any."""
    prime = next((p for p in range(2, order + 1) if order % p == 0), None)
    if prime is None:
        return None
    exponent = 1
    while prime**exponent < order:
        exponent += 1
    return (prime, exponent) if prime**exponent == order else None


class Field:
    """GF(q). An element is the number whose base-p digits are its polynomial's coefficients."""

    def __init__(self, order: int) -> None:
        factors = prime_power(order)
        if factors is None:
            raise ValueError(f"no field has {order} elements")
        self.order = order
        self._prime, self._degree = factors
        self.powers = self._find_generator()
        self._log = {element: exponent for exponent, element in enumerate(self.powers)}

    def _find_generator(self) -> list[int]:
        """The powers of x, modulo the first polynomial under which they fill the field."""
        prime, degree = self._prime, self._degree
        for reduction in product(range(prime), repeat=degree):  # What x^degree is taken to be.
            digits, powers = [1] + [0] * (degree - 1), []
            for _ in range(self.order):
                powers.append(sum(digit * prime**place for place, digit in enumerate(digits)))
                shifted = zip([0, *digits[:-1]], reduction, strict=True)
                digits = [(low + digits[-1] * carry) % prime for low, carry in shifted]
            if powers.pop() == 1 and len(set(powers)) == self.order - 1:
                return powers
        raise AssertionError("every finite field has a primitive polynomial")

    def add(self, a: int, b: int) -> int:
        total, place = 0, 1
        while place < self.order:
            total += (a // place + b // place) % self._prime * place
            place *= self._prime
        return total

    def multiply(self, a: int, b: int) -> int:
        return self.powers[(self._log[a] + self._log[b]) % (self.order - 1)] if a and b else 0

    def divide(self, a: int, b: int) -> int:
        return self.multiply(a, self.powers[-self._log[b]])


@cache
def tables(order: int) -> tuple[list[list[int]], list[list[int]]]:
    """The addition and multiplication tables of GF(order), for inner loops."""
    field, elements = Field(order), range(order)
    return (
        [[field.add(a, b) for b in elements] for a in elements],
        [[field.multiply(a, b) for b in elements] for a in elements],
    )
