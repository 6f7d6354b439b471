import random

from netcdc.designs.masks import mask, members, transpose


def test_masks_agree_with_sets():
    rng = random.Random(9)
    sets = [sorted(rng.sample(range(70), rng.randint(0, 70))) for _ in range(41)]
    assert members(mask(range(1, 4000, 3))) == tuple(range(1, 4000, 3))
    assert [list(members(mask(each))) for each in sets] == sets
    containing = [tuple(at for at, each in enumerate(sets) if x in each) for x in range(71)]
    assert list(map(members, transpose(iter(sets), 71))) == containing
