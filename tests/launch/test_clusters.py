"""A Cluster on this machine and in both labs. The other launchers' files have the same test."""

import subprocess

import pytest

from harness import marked
from lab.driving import needs_docker, needs_netns
from launch.exercise import exercise
from netcdc.lab import docker


@pytest.mark.parametrize("lab", [None, pytest.param("netns", marks=needs_netns)])
def test_a_cluster_outlasts_jobs_that_fail(tmp_path, monkeypatch, lab):
    monkeypatch.setenv("MARK", str(tmp_path))
    exercise(tmp_path, lab=lab)
    assert not marked(tmp_path)


@needs_docker
@pytest.mark.timeout(600)  # It may have to build the image.
def test_a_cluster_of_containers_outlasts_jobs_that_fail(tmp_path, monkeypatch):
    def noting(*arguments):
        labs.append(lab := make(*arguments))
        return lab

    labs, make = [], docker.DockerLab
    monkeypatch.setattr(docker, "DockerLab", noting)
    exercise(tmp_path, lab="docker", mounts=[tmp_path])
    [lab] = labs
    listing = ["docker", "ps", "--all", "--quiet", f"--filter=name={lab.name}"]
    assert not subprocess.check_output(listing)
