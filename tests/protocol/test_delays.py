import pytest

from netcdc.protocol.congestion import Delays


@pytest.mark.parametrize(
    ("waits", "standing"),
    [([0.2], 0), ([0, 0.15, 0.1], 0), ([0.2, 0.2, 0, 0.2, 0.2], 0), ([0.2, 0.05, 0.1, 0.3], 0.05)],
)
def test_only_a_queue_that_lasts_is_standing(waits, standing):
    delays, clock_offset, trip = Delays(), -1400.0, 0.001
    for wait in [0, *waits]:
        delays.measure(clock_offset + wait, trip + wait, trip + wait)
    assert delays.queueing == pytest.approx(waits[-1])
    assert delays.standing == pytest.approx(standing)
