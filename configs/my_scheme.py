"""A scheme of your own: a function from K, r and s to a Plan.

netcdc plan --scheme configs/my_scheme.py:build --workers 5 --replicas 3
"""

from itertools import combinations

from netcdc import NoSuchScheme, Plan, Term, Transmission


def build(workers, r, s):
    """Workers stand in a ring, and r neighbours hold file x and reduce function x."""
    if s != r:
        raise NoSuchScheme("The ring scheme needs s = r.")
    ring = [{(x + step) % workers for step in range(r)} for x in range(workers)]
    sent = []
    for x, y in combinations(range(workers), 2):
        # v[x,y] is known to ring[y] and needed by ring[x], and v[y,x] the other way round.
        xy, yx = Term(function=x, file=y), Term(function=y, file=x)
        if not ring[x] & ring[y]:
            sent.append(Transmission(y, sorted(ring[x]), [xy]))
            sent.append(Transmission(x, sorted(ring[y]), [yx]))
        elif ring[x] != ring[y]:
            sender = y if y in ring[x] else x
            sent.append(Transmission(sender, sorted(ring[x] ^ ring[y]), [xy, yx]))
    placement = [sorted(holders) for holders in ring]
    return Plan(workers, files=placement, functions=placement, transmissions=sent)
