"""Workers on r axes of K/r each. A lattice point picks one worker from every axis."""

from netcdc.errors import NoSuchScheme


def axes(scheme: str, workers: int, r: int) -> list[range]:
    if r < 2 or workers % r or workers == r:
        size = max(r, 2)
        below = max(workers // size, 2) * size
        near = [(k, size) for k in (below, below + size)]
        near += [(workers, d) for d in range(2, workers) if workers % d == 0]
        near.sort(key=lambda sizes: abs(sizes[0] - workers) + abs(sizes[1] - r))
        options = [f"--workers {k} --replicas {d}" for k, d in dict.fromkeys(near)]
        raise NoSuchScheme(
            f"The scheme {scheme} needs r of at least 2, and K a larger multiple of r; "
            f"here K = {workers} and r = {r}. Nearest: {', or '.join(options[:2])}."
        )
    length = workers // r
    return [range(axis * length, (axis + 1) * length) for axis in range(r)]
