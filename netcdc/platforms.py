"""What can make the same code give other floating-point results on another host."""

import platform
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

REMEDY = (
    "Use hosts of one architecture with the same numpy and C library, and name the CPU features "
    "that only some have in their workers' NPY_DISABLE_CPU_FEATURES."
)
_FEATURES = "CPU features"
_NAMES_SHOWN = 3

Platform = Mapping[str, str]


def of_this_host() -> Platform:
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return {
        "numpy": np.__version__,
        "architecture": platform.machine(),
        _FEATURES: " ".join(simd.get("baseline", []) + simd.get("found", [])),
        "C library": " ".join(platform.libc_ver()).strip() or platform.system(),
    }


def differences(hosts: Mapping[str, Platform]) -> list[str]:
    """A phrase for each way in which these named hosts differ."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, traits in hosts.items():
        for trait, value in traits.items():
            found[trait][value].append(name)
    differing = {trait: values for trait, values in found.items() if len(values) > 1}
    if _FEATURES in differing:
        differing[_FEATURES] = _without_common_words(differing[_FEATURES])
    return [
        f"{trait} " + " against ".join(f"{v} on {_some(names)}" for v, names in values.items())
        for trait, values in differing.items()
    ]


def _without_common_words(values: Mapping[str, list[str]]) -> dict[str, list[str]]:
    common = set.intersection(*(set(value.split()) for value in values))
    return {
        " ".join(word for word in value.split() if word not in common) or "none of those": names
        for value, names in values.items()
    }


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
