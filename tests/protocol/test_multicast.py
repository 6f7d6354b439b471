"""Senders and receivers together, on a simulated network."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netcdc
from netcdc.protocol.datagrams import HEADER_BYTES
from simulator import Network, Simulation, shuffle_of

FANO = netcdc.build_plan(design="pg:2,2")


def message(size, seed=0):
    return random.Random(seed).randbytes(size)


def assert_exact(simulation):
    for number, (_, receivers, data) in enumerate(simulation.messages):
        for receiver in receivers:
            assert simulation.delivered(number, receiver) == data
    assert not any(sender.delays() for sender in simulation.senders.values()), "bytes in flight"


@st.composite
def messages(draw):
    sender = draw(st.integers(0, 4))
    others = [node for node in range(5) if node != sender]
    receivers = draw(st.lists(st.sampled_from(others), min_size=1, unique=True))
    size = draw(st.sampled_from([1, 1402, 1403, 63_881, 63_882]) | st.integers(1, 300_000))
    return sender, tuple(receivers), message(size, size)


@settings(max_examples=80)
@given(
    st.lists(messages(), min_size=1, max_size=4),
    st.sampled_from([0, 0.01, 0.1, 0.3]),
    st.sampled_from([0, 0.2]),
    st.sampled_from([0, 0.002, 0.05]),
    st.sampled_from([576, 1500, 9000]),
    st.integers(0, 1000),
)
def test_every_frame_arrives_once_under_loss_duplication_and_reordering(
    sent, loss, duplication, reordering, mtu, seed
):
    network = Network(loss=loss, duplication=duplication, reordering=reordering)
    assert_exact(Simulation(sent, network, seed, mtu).run())


def losing(lost):
    """Drops the data datagrams to host 1 whose numbers are in `lost`, the probe not counted."""
    numbers = iter(range(-1, 10**9))

    def tamper(sender, receiver, datagram):
        return [] if receiver == 1 and next(numbers) in lost else [datagram]

    return tamper


@pytest.mark.parametrize("lost", [[0], [1375], range(100, 600)], ids=["first", "last", "burst"])
def test_lost_datagrams_cost_little_more_than_themselves(lost):
    sent = [(0, (1, 2, 3), message(2_000_000))]
    simulation = Simulation(sent, Network(tamper=losing(lost))).run()
    assert_exact(simulation)
    assert 0 < simulation.sent["repair"] <= 1.1 * len(lost) * 1472


@pytest.mark.parametrize(("loss", "most"), [(0.01, 0.03), (0.05, 0.11), (0.3, 0.75)])
def test_one_repair_serves_several_receivers(loss, most):
    """Uncoded repair of four receivers would cost about 4%, 20% and 110%."""
    simulation = Simulation(shuffle_of(FANO, 20e6), Network(loss=loss)).run(keep=False)
    assert loss < simulation.share("repair") < most


def test_a_receiver_stopped_for_three_seconds_draws_no_repairs():
    sent = [(0, (1, 2), message(3_000_000))]
    simulation = Simulation(sent, Network(stopped={1: (0.05, 3.05)})).run()
    assert_exact(simulation)
    assert simulation.sent["repair"] == 0
    assert simulation.sent["poll"] < 2_000


@pytest.mark.parametrize("slow", [{"host_rates": {1: 2e6}}, {"stopped": {1: (0.01, 5)}}])
def test_a_slow_receiver_holds_back_only_its_own_channels(slow):
    sent = [(0, (1, 2), message(1_000_000)), (0, (2, 3), message(4_000_000))]
    simulation = Simulation(sent, Network(**slow)).run()
    assert_exact(simulation)
    assert simulation.finished_at[0, 1] > 4
    assert simulation.finished_at[1, 3] < 1.5 * 4_000_000 * 8 / 100e6


@pytest.mark.parametrize("rate", [10e6, 100e6, 1000e6])
@pytest.mark.parametrize("topology", ["shared", "uplink", "switched"])
def test_senders_find_the_rate_in_simulated_time(topology, rate):
    size = {"shared": 0.3, "uplink": 0.8, "switched": 0.5}[topology] * min(rate, 150e6)
    network = Network(topology, rate, queue=max(150_000, int(rate / 400)), burst=int(rate / 2000))
    simulation = Simulation(shuffle_of(FANO, size), network).run(keep=False)
    assert simulation.over_limit < 1.15
    assert simulation.share("repair") < 0.05


@pytest.mark.parametrize("loss", [0, 0.01])
def test_feedback_stays_small_with_many_receivers(loss):
    """A report from each of ten receivers on every burst would cost a fifth of the payload."""
    messages = shuffle_of(netcdc.build_plan(design="pg:2,5"), 25e6)
    simulation = Simulation(messages, Network(queue=1_000_000, loss=loss)).run(keep=False)
    assert len(simulation.finished_at) == 10 * len(messages)
    assert simulation.share("report") + simulation.share("poll") < 0.07


def test_more_receivers_than_there_are_flags():
    sent = [(0, tuple(range(1, 41)), message(200_000))]
    assert_exact(Simulation(sent, Network(loss=0.02)).run())


def test_a_shallow_queue_shrinks_the_windows_to_fit():
    simulation = Simulation(shuffle_of(FANO, 40e6), Network(queue=30_000)).run(keep=False)
    assert simulation.over_limit < 1.15
    assert simulation.share("repair") < 0.15


def test_altered_replayed_cut_and_random_datagrams_change_nothing():
    chance, seen = random.Random(1), []

    def tamper(sender, receiver, datagram):
        seen.append(datagram)
        altered = bytearray(datagram)
        altered[chance.randrange(chance.choice([HEADER_BYTES, len(datagram)]))] ^= 1 << 2
        false = [altered, chance.choice(seen), datagram[: chance.randrange(1, len(datagram))]]
        false.append(chance.randbytes(chance.randrange(1, 1473)))
        return [bytes(chance.choice(false)), datagram] if chance.random() < 0.05 else [datagram]

    sent = [(0, (1, 2), message(3_000_000)), (1, (0, 2), message(1_000_000, 1))]
    simulation = Simulation(sent, Network(tamper=tamper)).run()
    assert_exact(simulation)
    assert simulation.sent["tcp"] > 0
    assert all(receiver.rejected for receiver in simulation.receivers.values())
    assert simulation.senders[0].rejected
