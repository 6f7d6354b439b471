"""The Docker lab, against a real engine. The network's own behaviour is in test_links.py."""

import os
import subprocess
import sys
from subprocess import PIPE

import pytest

from harness import cli, wait_for
from lab.driving import (
    FRAME,
    GROUP,
    HERE,
    call,
    heard,
    needs_docker,
    network,
    serving,
    wait_for_members,
)
from netcdc import __version__
from netcdc.errors import InputError, NetworkError
from netcdc.lab import open_lab
from netcdc.lab.docker import prepare_image

pytestmark = pytest.mark.timeout(600)  # The first test to run may have to build the image.

OWNER = """
import sys
from netcdc.config import Config
from netcdc.lab import Network, open_lab

with open_lab("docker", Network.from_config(Config(), 1), image=sys.argv[1]) as lab:
    print(lab.name, flush=True)
    sys.stdin.read()
"""


def containers(name):
    argv = ["docker", "ps", "--all", "--quiet", f"--filter=name={name}"]
    return subprocess.run(argv, capture_output=True, check=True).stdout.split()


@pytest.fixture(scope="module")
def image():
    return prepare_image(None)


@needs_docker
def test_containers_get_the_network_the_folders_and_this_netcdc(image, tmp_path):
    folder = tmp_path / 'a, "b": c'
    folder.mkdir()
    links = {"coordinator": {"loss": "100%"}}
    described = network(2, topology="switched", rate="1G", delay="5ms", links=links)
    with open_lab("docker", described, paths=[HERE, folder], image=image) as lab:
        assert len(containers(lab.name)) == 4
        with (
            serving(lab, 1, "listen", groups=[GROUP]) as listener,
            serving(lab, 2, "listen", groups=[GROUP]) as deaf,
            lab.capture(tmp_path / "medium.pcap"),
        ):
            wait_for_members(lab, 2)
            call(lab, 0, "send", targets=[GROUP], batches=2, batch=40)
            assert heard(listener, 80) == list(range(80))
            assert deaf()["numbers"] == []
            assert 0 < lab.count().bytes - 80 * FRAME < 500  # The rest is the joins.
        assert (tmp_path / "medium.pcap").stat().st_size // (16 + FRAME) == 80

        script = ["sh", "-c", '{ echo "$SECRET"; "$@" -m netcdc --version; } >out', "sh"]
        program = lab.spawn(0, [*script, *lab.python], env={"SECRET": "s3cr3t"}, cwd=folder)
        assert program.wait() == 0
        assert "s3cr3t" not in " ".join(program.args)
        assert (folder / "out").read_text() == f"s3cr3t\nnetcdc, version {__version__}\n"
        assert (folder / "out").stat().st_uid == os.getuid()
        lab.partition([0])
    assert not containers(lab.name)


@needs_docker
def test_no_container_outlives_a_killed_owner(image):
    argv = [sys.executable, "-c", OWNER, image]
    with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, text=True) as owner:
        name = owner.stdout.readline().strip()
        assert len(containers(name)) == 3
        owner.kill()
    wait_for(lambda: not containers(name))


@needs_docker
def test_a_standing_lab_can_be_of_containers(image, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert cli("lab", "up", "--lab", "docker", "--workers", 1, "--image", image).returncode == 0
    try:
        shown = cli("lab", "exec", "coordinator", "--", "sh", input="ip address").stdout
    finally:
        assert cli("lab", "down").returncode == 0
    assert "10.77.0.2/16" in shown


@needs_docker
def test_an_image_that_cannot_start_is_named():
    with (
        pytest.raises(NetworkError, match="did not start from Not An Image"),
        open_lab("docker", network(), image="Not An Image"),
    ):
        pass


@needs_docker
def test_a_stopped_engine_gives_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(NetworkError, match="No Docker engine"), open_lab("docker", network()):
        pass


@pytest.mark.parametrize(("path", "message"), [("/", "would hide"), ("/no/such", "not exist")])
def test_a_folder_that_cannot_be_shared_is_refused(path, message):
    with pytest.raises(InputError, match=message), open_lab("docker", network(), paths=[path]):
        pass
