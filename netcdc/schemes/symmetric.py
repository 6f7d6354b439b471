"""`symmetric`: the scheme of Jiang, Wang and Zhou, the paper's [20]."""

from netcdc.designs.analysis import classify
from netcdc.designs.catalogue import catalogue
from netcdc.designs.design import Design, Shape
from netcdc.errors import NoSuchScheme
from netcdc.plans.sizes import Limit
from netcdc.schemes.drafts import Draft, Placement
from netcdc.schemes.packing import among_reducers


def is_symmetric(shape: Shape) -> bool:
    return shape.workers == shape.points and shape.group_size == 1


def symmetric(design: Design, limit: Limit) -> Draft:
    shape = classify(design)
    if shape is None or not is_symmetric(shape):
        workers = len(design.blocks)
        near = sorted(
            (e for e in catalogue() if is_symmetric(e.shape) and e.family != "complete"),
            key=lambda entry: abs(entry.shape.workers - workers),
        )
        raise NoSuchScheme(
            f"The scheme symmetric needs a 2-design with as many points as blocks, and "
            f"{design.name} is not one. Nearest: {near[0].name}, {near[1].name}."
        )
    placement = Placement.of_design(design)
    bundles = (each for x in range(design.points) for each in among_reducers(placement, x))
    return Draft(placement, bundles, limit)
