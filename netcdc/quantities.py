"""Numbers, sizes, rates and times, read as people write them.

Each reader takes a string or a number and raises ValueError saying what it expected.
"""

import re
from decimal import Decimal

_QUANTITY = re.compile(r"(\d[\d_]*\.?\d*|\.\d+)([eE][+-]?\d{1,2})?\s*([^\d\s.,]*)")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3}){2,}")
_PREFIXES = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_SECONDS = {
    "us": "1e-6",
    "µs": "1e-6",
    "ms": "1e-3",
    "s": "1",
    "sec": "1",
    "min": "60",
    "h": "3600",
}
_LONGEST = 100  # Characters.


def _split(value: object, example: str) -> tuple[Decimal, str]:
    text = str(value).strip()
    if _THOUSANDS.fullmatch(text):  # With one comma, 1,000 could be one or a thousand.
        text = text.replace(",", "")
    match = len(text) <= _LONGEST and _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"write it like {example}")
    return Decimal(match[1].replace("_", "") + (match[2] or "")), match[3]


def count(value: object) -> int:
    """A whole number: 1000000, 1_000_000, 1e6."""
    example = "7, 1_000_000 or 1e6"
    number, unit = _split(value, example)
    if unit or number != int(number):
        raise ValueError(f"it must be a whole number, like {example}")
    return int(number)


def size(value: object) -> int:
    """Bytes: 256MiB, 1.5 GB. A bare K, M or G is binary, as in Docker and Slurm."""
    example = "256MiB or 2GB"
    number, unit = _split(value, example)
    match = re.fullmatch(r"([kmgt]?)(ib?|b|)", unit.lower())
    if not match:
        raise ValueError(f"write it like {example}")
    return int(number * (1000 if match[2] == "b" else 1024) ** _PREFIXES[match[1]])


def rate(value: object) -> int:
    """Bits a second: 100mbit, 100 Mbps, 1G, 12.5MB/s."""
    example = "100mbit, 100 Mbps or 1G"
    number, unit = _split(value, example)
    match = re.fullmatch(r"([kmgt]?)(bits?(?:/s)?|bps|b/s|)", unit, re.IGNORECASE)
    if not match or not number:
        raise ValueError(f"write it like {example}")
    if not unit:
        raise ValueError(f"it needs a unit, like {example}")
    prefix, base = match.groups()
    # To tc, "mbps" is megabytes; to everyone else it is megabits.
    if base == "BPS" or (base in ("bps", "b/s") and prefix.islower()):
        raise ValueError(f"{unit} could be bits or bytes; write {number}{prefix.lower()}bit")
    in_bytes = base in ("Bps", "B/s")
    return int(number * 1000 ** _PREFIXES[prefix.lower()] * (8 if in_bytes else 1))


def share(value: object) -> float:
    """A probability: 1% or 0.01."""
    number, unit = _split(value, "1%")
    if unit == "%" and number <= 100:
        return float(number / 100)
    if not unit and number < 1:
        return float(number)
    raise ValueError("write a percentage up to 100, like 1%")


def seconds(value: object) -> float:
    """A duration: 5ms, 2s, 10min, 1h."""
    example = "5ms, 2s, 10min or 1h"
    number, unit = _split(value, example)
    if number and unit.lower() not in _SECONDS:
        raise ValueError(f"it needs a unit, like {example}")
    return float(number * Decimal(_SECONDS.get(unit.lower(), 0)))
