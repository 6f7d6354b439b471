"""The Plan: who holds each file, who reduces each function, and who sends what."""

from dataclasses import dataclass
from typing import NamedTuple


class Part(NamedTuple):
    """One of `parts` equal fractions of the intermediate value v[function, file]."""

    function: int
    file: int
    part: int = 0
    parts: int = 1

    def span(self, iv_length: int) -> tuple[int, int]:
        """Where this part starts and ends in an IV of `iv_length` bytes."""
        step = -(-iv_length // self.parts)
        return min(self.part * step, iv_length), min((self.part + 1) * step, iv_length)


class Term(NamedTuple):
    """A Part times a coefficient in GF(256). With coefficients of 1, a sum is an XOR."""

    function: int
    file: int
    part: int = 0
    parts: int = 1
    coefficient: int = 1

    @property
    def symbol(self) -> Part:
        return Part(*self[:4])


class Transmission(NamedTuple):
    """A sum of terms, as long as the longest; shorter terms are extended with zeros."""

    sender: int
    receivers: tuple[int, ...]
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Plan:
    workers: int
    files: tuple[tuple[int, ...], ...]  # The workers that hold each file.
    functions: tuple[tuple[int, ...], ...]  # The workers that reduce each function.
    transmissions: tuple[Transmission, ...]

    def files_of(self, worker: int) -> list[int]:
        return [file for file, holders in enumerate(self.files) if worker in holders]

    def functions_of(self, worker: int) -> list[int]:
        return [function for function, reducers in enumerate(self.functions) if worker in reducers]
