"""Labels each node of a graph with the least name in its component. A line is two names.

netcdc run configs/components.py --input edges.txt --output components/
"""

import netcdc


def read_edge(line):
    if line.strip() and not line.lstrip().startswith("#"):
        a, b = line.split()
        yield a, b
        yield b, a


def keep_neighbours(node, neighbours, context):
    context.static = set(neighbours)  # Stays on the node's workers, and is never sent again.
    yield node, node


def offer(node, label, context):
    yield node, (label, True)
    for neighbour in context.static:
        yield neighbour, (label, False)


def take_least(node, offers, context):
    label, is_own = min(offers, key=lambda offer: (offer[0], not offer[1]))
    context.note(not is_own)  # Notes are summed, which counts the labels that changed.
    yield node, label


job = netcdc.chain(
    netcdc.Stage(read_edge, keep_neighbours),
    netcdc.Stage(offer, take_least, until=lambda changed: not changed),
    name="components",
)
