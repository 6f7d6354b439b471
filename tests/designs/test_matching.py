import random

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from netcdc.designs.matching import match


@pytest.mark.parametrize("most", [3, 8, 40])
def test_a_matching_is_as_large_as_scipys(most):
    rng = random.Random(most)
    for _ in range(200):
        askers, count = rng.randint(1, most), rng.randint(1, most)
        options = [rng.sample(range(count), rng.randint(0, min(3, count))) for _ in range(askers)]
        allowed = np.array([[option in each for option in range(count)] for each in options])
        taken = {asker: one for asker, one in enumerate(match(options)) if one is not None}
        assert all(one in options[asker] for asker, one in taken.items())
        assert len(set(taken.values())) == len(taken)
        assert len(taken) == allowed[linear_sum_assignment(allowed, maximize=True)].sum()


def test_first_options_that_differ_are_the_answer():
    assert match([[2, 0, 1], [0, 1, 2], [1, 2, 0]]) == [2, 0, 1]


def test_the_last_asker_can_move_all_the_others():
    count = 5000  # Past Python's limit of recursion.
    options = [[asker, asker + 1] for asker in range(count)]
    assert match([*options, [0]]) == [*range(1, count + 1), 0]
