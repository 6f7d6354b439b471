import pytest

from lab.driving import network
from netcdc.errors import InputError
from netcdc.lab import Link, open_lab
from netcdc.lab.wiring import Wiring


def test_the_rate_belongs_to_the_medium_or_to_each_link():
    shared = network(2, rate="100 Mbps", loss="1%")
    assert shared.medium.rate == 100_000_000
    assert shared.links == (Link(loss=0.01),) * 3
    uplink = network(2, rate="1G", topology="uplink")
    assert uplink.medium.rate is None
    assert uplink.links == (Link(rate=10**9),) * 3


def test_a_hosts_own_settings_replace_only_those_named():
    links = {1: {"rate": "10mbit", "loss": 0}, "Coordinator": {"delay": "5ms"}}
    described = network(2, topology="switched", rate="1G", loss="1%", links=links)
    assert described.links == (Link(10**9, 0.01), Link(10**7), Link(10**9, 0.01, 0.005))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"links": {3: {"loss": "1%"}}}, "no host '3'. Name a worker from 0 to 2"),
        ({"links": {-1: {"loss": "1%"}}}, "no host '-1'"),
        ({"links": {"1": {"loss": "1%"}, "01": {"loss": "2%"}}}, "host 01 twice"),
        ({"links": {0: {"queue": "30kB"}}, "rate": "1G"}, "no rate of its own"),
        ({"links": {0: {"rate": "1bit"}}}, "rate of host 0"),
        ({"queue": "30kB"}, "Give --rate"),
        ({"queue": 100, "rate": "1G"}, "from 4kB"),
        ({"delay": "1min"}, "at most 10s"),
        ({"workers": 256}, "1 to 255 workers"),
    ],
)
def test_nonsense_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        network(**options)


def test_an_unknown_lab_is_refused():
    with pytest.raises(InputError, match="Did you mean 'docker'"):
        open_lab("dokker", network())


def test_netem_replaces_the_relay_where_the_kernel_has_it():
    wiring = Wiring(network(delay="1.5ms"), has_netem=True)
    assert not wiring.is_relayed(0)
    assert "root netem delay 1500us" in "".join(wiring.host_scripts(0)["tc"])
