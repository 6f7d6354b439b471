"""Says whether a comparison's fastest scheme would beat ordinary MapReduce."""

from collections.abc import Mapping, Sequence
from math import floor
from typing import Any


def verdict(rows: Sequence[Mapping[str, Any]]) -> str:
    """The rows have predicted times."""
    classic = next((row for row in rows if row["scheme"] == "classic"), None)
    rival = min((row for row in rows if row is not classic), key=lambda row: row["total_seconds"])
    name = f"{rival['scheme']} on {rival['placement']}".removesuffix(f" on {rival['scheme']}")
    if classic is None:
        return f"{name} would be fastest: {rival['total_seconds']:.3g} s."
    ours, theirs = rival["total_seconds"], classic["total_seconds"]
    if theirs <= ours * (1 + 1e-9):
        return (
            f"classic would win: {theirs:.3g} s against {ours:.3g} s for {name}, and it maps each "
            "file only once."
        )
    text = f"{name} would beat classic: {ours:.3g} s against {theirs:.3g} s."
    # Placement is paid once, and every round wins some of it back.
    owed = rival["placement_seconds"] - rival["handover_seconds"]
    saved = classic["shuffle_seconds"] - rival["shuffle_seconds"] - rival["handover_seconds"]
    if saved > 0 and (rounds := floor(owed / saved)) > 0:
        noun = "round" if rounds == 1 else "rounds"
        text += (
            " If the workers already hold one copy of the input, classic needs no placement, and "
            f"would win up to {rounds} {noun}."
        )
    return text
