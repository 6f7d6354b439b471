"""From a name such as pg:2,2 to a design, and the list of designs on offer."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from netcdc.designs.analysis import classify
from netcdc.designs.cyclic import translates
from netcdc.designs.design import Design, Shape
from netcdc.designs.families import FAMILIES
from netcdc.designs.refusals import MAX_WORKERS, refuse_above
from netcdc.designs.spread import spread
from netcdc.errors import InputError, NoSuchScheme, unknown

# Forms that are not a fixed family of t-designs or GDDs.
OTHER_FORMS = {
    "punctured": ("punctured:DESIGN", "the GDD left when a point and its blocks leave a design"),
    "cyclic": ("cyclic:N:A,B,...", "translates of a base block mod N, for any N"),
    "spread": ("spread:K,N,R", "N points, each on R of K workers, dealt so that many meet"),
}
USAGES = {
    **{name: (family.usage, family.about) for name, family in FAMILIES.items()},
    **OTHER_FORMS,
}


class Entry(NamedTuple):
    family: str
    numbers: tuple[int, ...]
    shape: Shape

    @property
    def name(self) -> str:
        return _name(self.family, self.numbers)


def build_design(name: str) -> Design:
    """The design with this name, or the one in the file at this path."""
    family, colon, rest = (text.strip() for text in name.lower().partition(":"))
    if colon and family == "punctured":
        return _punctured(name.partition(":")[2].strip())
    if colon and family in USAGES:
        return _built_in(family, _numbers(family, rest))
    path = Path(os.path.expanduser(name))
    if os.path.exists(path) or "." in name or "/" in name:
        from netcdc.designs.files import read_design  # YAML is slow to import.

        return read_design(path)
    if (word := re.split("[^a-z]", family)[0]) in USAGES:
        raise InputError(f"Bad design {name!r}. Write it as {USAGES[word][0]}.")
    raise unknown("design family or file", family, USAGES)


@cache
def catalogue() -> tuple[Entry, ...]:
    """Every member of the fixed families within the limits, by number of workers."""
    entries = [
        Entry(name, numbers, shape)
        for name, family in FAMILIES.items()
        for numbers in family.candidates()
        if (shape := family.shape(*numbers))
    ]
    entries += [
        Entry(f"punctured:{family}", numbers, left)
        for family, numbers, shape in entries
        if (left := shape.punctured())
    ]
    fitting = [e for e in entries if max(e.shape.workers, e.shape.points) <= MAX_WORKERS]
    return tuple(sorted(fitting, key=lambda entry: entry.shape.workers))


def designs_for(workers: int) -> list[Entry]:
    return [entry for entry in catalogue() if entry.shape.workers == workers]


def _name(family: str, numbers: tuple[int, ...]) -> str:
    name = f"{family}:{','.join(map(str, numbers))}"
    return name.replace(",", ":", 1) if family == "cyclic" else name


def _numbers(family: str, text: str) -> tuple[int, ...]:
    usage, words = USAGES[family][0], re.split(r"\s*[,:]\s*|\s+", text)
    count_is_right = len(words) > 1 if family == "cyclic" else len(words) == usage.count(",") + 1
    if not count_is_right or not all(word.isdecimal() and len(word) < 19 for word in words):
        raise InputError(f"Bad design '{family}:{text}'. Write it as {usage}, with whole numbers.")
    return tuple(map(int, words))


def _built_in(family: str, numbers: tuple[int, ...]) -> Design:
    name = _name(family, numbers)
    if family == "cyclic":
        modulus, *base = numbers
        refuse_above(MAX_WORKERS, modulus, "workers", f"The design {name}")
        if modulus < 1 or len({residue % modulus for residue in base}) < len(base):
            raise InputError(f"Bad design {name}: N must be at least 1, and the residues distinct.")
        return Design.of(name, translates(*numbers))
    refuse_above(MAX_WORKERS, max(numbers), "or more points or workers", f"The design {name}")
    if family == "spread":
        workers, points, replicas = numbers
        if not (points and 1 <= replicas <= workers):
            raise NoSuchScheme(f"There is no design {name}: N must be at least 1, and R 1 to K.")
        refuse_above(32 * MAX_WORKERS, points * replicas, "copies of points", f"The design {name}")
        return Design.of(name, spread(*numbers))
    shape = FAMILIES[family].shape(*numbers)
    if shape is None:
        condition = FAMILIES[family].condition
        raise NoSuchScheme(f"There is no design {name}: {condition}. {_nearest(family, numbers)}")
    try:
        refuse_above(MAX_WORKERS, shape.workers, "workers", f"The design {name}")
        refuse_above(MAX_WORKERS, shape.points, "points", f"The design {name}")
    except NoSuchScheme as error:
        raise type(error)(f"{error} {_nearest(family, numbers)}") from None
    return Design.of(name, FAMILIES[family].build(*numbers))


def _nearest(family: str, numbers: tuple[int, ...]) -> str:
    def distance(entry: Entry) -> float:
        return sum(abs(a - b) / (a + b) for a, b in zip(entry.numbers, numbers, strict=True))

    near = sorted((entry for entry in catalogue() if entry.family == family), key=distance)[:2]
    return f"Nearest: {', '.join(f'{e.name} ({e.shape.workers} workers)' for e in near)}."


def _punctured(name: str) -> Design:
    whole = None if name.lower().startswith("punctured") else build_design(name)
    shape = whole and classify(whole)
    if not whole or not shape or not shape.punctured():
        raise NoSuchScheme(
            f"There is no design punctured:{name}: it takes a 2-design with λ = 1 and blocks of "
            "3 or more, such as pg:2,3, ag:2,3 or sts:13."
        )
    last = whole.points - 1
    kept = [block for block in whole.blocks if last not in block]
    return Design.of(f"punctured:{whole.name}", kept, whole.labels[:last])
