"""Maximum matchings in a bipartite graph."""

from collections import deque
from collections.abc import Sequence


def match(options: Sequence[Sequence[int]]) -> list[int | None]:
    """For as many askers as possible, one of its `options` that no other asker gets.

    Earlier options are preferred: if all the first options differ, they are the answer.
    """
    chosen: list[int | None] = [None] * len(options)
    takers: dict[int, int] = {}
    for asker in range(len(options)):
        free, wanted_by = _search(asker, options, takers)
        # Each asker on the path moves to the option that it wanted, which frees its earlier one.
        while free is not None:
            mover = takers[free] = wanted_by[free]
            chosen[mover], free = free, chosen[mover]
    return chosen


def _search(
    first: int, options: Sequence[Sequence[int]], takers: dict[int, int]
) -> tuple[int | None, dict[int, int]]:
    """The nearest free option, and the asker through which each option was reached."""
    wanted_by: dict[int, int] = {}
    askers = deque([first])
    while askers:
        asker = askers.popleft()
        for option in options[asker]:
            if option not in wanted_by:
                wanted_by[option] = asker
                if option not in takers:
                    return option, wanted_by
                askers.append(takers[option])
    return None, wanted_by
