"""The search for the largest packet, on imagined paths."""

import asyncio
import random

import pytest

from netcdc.transport import mtu


def search(there, back=None, loss=0.0, room=None, most=1500, seed=0):
    """Each worker's limit in each direction is given. Only `room` probes fit in a round."""
    chance, sizes = random.Random(seed), []

    async def trial(size, copies, workers):
        def passing(limits):
            fitting = [w for w in sorted(workers) if size <= limits[w]][:room]
            return {w for w in fitting if any(chance.random() >= loss for _ in range(copies))}

        sizes.append(size)
        return passing(there), passing(back or there)

    return asyncio.run(mtu.search(trial, most, range(len(there)))), sizes


def test_a_sound_network_takes_one_trial_and_one_machine_none():
    assert search([1500] * 7) == ((1500, set(), set()), [1500])
    assert search([]) == ((1500, set(), set()), [])


@pytest.mark.parametrize("limit", [576, 577, 1280, 1499, 8999])
def test_the_narrowest_path_sets_the_size_in_either_direction(limit):
    wide, narrow = [9000] * 3, [9000, limit, limit + 1]
    assert search(narrow, wide, most=9000)[0] == (limit, {1}, set())
    assert search(wide, narrow, most=9000)[0] == (limit, {1}, set())


def test_a_path_without_udp_is_set_apart():
    assert search([1500, 0, 1400])[0] == (1400, {2}, {1})


def test_neither_loss_nor_a_short_queue_is_taken_for_a_limit():
    for seed in range(50):
        assert search([1500] * 50, loss=0.3, room=2, seed=seed)[0] == (1500, set(), set())
