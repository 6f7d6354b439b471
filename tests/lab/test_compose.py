import json
import secrets
import subprocess

import pytest

from lab.driving import HERE, needs_docker, succeeds

COMPOSE_FILE = HERE.parents[1] / "deploy" / "compose.yaml"


def output(*argv):
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


@needs_docker
@pytest.mark.timeout(600)  # It may have to build the image.
def test_plain_compose_up_runs_a_job_to_its_end():
    programs = [p for p in (["docker", "compose"], ["docker-compose"]) if succeeds(*p, "version")]
    if not programs:
        pytest.skip("no Docker Compose")
    project = f"netcdc-test-{secrets.token_hex(4)}"
    compose = [*programs[0], "--project-name", project, "--file", COMPOSE_FILE]
    try:
        log = output(*compose, "up")
        ids = output("docker", "ps", "--all", "--quiet", f"--filter=name={project}").split()
        containers = json.loads(output("docker", "inspect", *ids))
        (network,) = json.loads(output("docker", "network", "inspect", f"{project}_shuffle"))
    finally:
        output(*compose, "down", "--volumes", "--timeout", "1")
        images = output("docker", "images", "--format={{.Repository}}", f"{project}*").split()
        subprocess.run(["docker", "rmi", "--no-prune", *images], capture_output=True)

    # The token's maker, the coordinator and seven workers. A run exits with 0 only if verified.
    assert [container["State"]["ExitCode"] for container in containers] == [0] * 9, log
    assert {container["Config"]["User"] for container in containers} == {"10001"}
    assert network["Internal"]
