"""deploy/Dockerfile and deploy/compose.yaml, by the commands in docs/lab.md."""

import json
import secrets
import subprocess

import pytest

from lab.driving import needs_docker, succeeds
from manual import ROOT, example, shell
from netcdc.lab.image import base_image


@needs_docker
@pytest.mark.timeout(600)  # It may have to build the image.
def test_plain_compose_up_runs_a_job_to_its_end():
    programs = [p for p in ("docker compose", "docker-compose") if succeeds(*p.split(), "version")]
    if not programs:
        pytest.skip("no Docker Compose")
    project = f"netcdc-test-{secrets.token_hex(4)}"
    changes = {
        "docker compose": f"{programs[0]} --project-name {project}",
        "-t netcdc": f"-t {project} --build-arg BASE_IMAGE={base_image()}",
    }
    *up, down = example("lab.md", "Docker", changes).splitlines()
    options = {"cwd": ROOT, "env": {"NETCDC_BASE_IMAGE": base_image()}}
    try:
        log = shell("\n".join(up), **options)
        containers = json.loads(shell(f"docker inspect $(docker ps -aq --filter=name={project})"))
        (network,) = json.loads(shell(f"docker network inspect {project}_shuffle"))
    finally:
        shell(down, **options)
        images = shell(f"docker images --format={{{{.Repository}}}} '{project}*'").split()
        subprocess.run(["docker", "rmi", "--no-prune", *images], capture_output=True)

    # The token's maker, the coordinator and seven workers. A run exits with 0 only if verified.
    assert [container["State"]["ExitCode"] for container in containers] == [0] * 9, log
    assert {container["Config"]["User"] for container in containers} == {"10001"}
    assert network["Internal"]
