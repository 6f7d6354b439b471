"""The manual against the program."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

import netcdc
from harness import CONFIGS, cli, require_lab
from netcdc.cli.main import COMMANDS, program
from netcdc.config import OPTIONS, Config, flag

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def follow(page, folder):
    """Run a page's shell blocks in order. A Python block is saved as the file last named."""
    text, printed = page.read_text(), ""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            name = re.findall(r"as `(\w+\.py)`", text[: block.start()])[-1]
            (folder / name).write_text(block[2])
        elif block[1] == "sh":
            options = {"cwd": folder, "env": os.environ | {"PATH": path}, "text": True}
            done = subprocess.run(["sh", "-ec", block[2]], capture_output=True, **options)
            assert done.returncode == 0, block[2] + done.stderr
            printed += done.stdout
    return printed


def test_the_tutorial(tmp_path):
    require_lab()
    printed = follow(ROOT / "docs/tutorial.md", tmp_path)
    assert printed.count("verified.") == 4
    assert re.search(r"^1\t\d+$", printed, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_code_compiles(page):
    """Many examples need a cluster or a user's files, so only their options can be tried here."""
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            compile(block, page.name, "exec")
        for line in re.findall(r"^netcdc (.*)", block.replace("\\\n", ""), re.MULTILINE):
            words = shlex.split(re.split(r" [&|>]", line)[0], comments=True)
            command = program
            while isinstance(command, click.Group):
                command = command.get_command(None, words.pop(0))
            values = command.make_context("netcdc", words).params
            Config.from_options({name: values[name] for name in values.keys() & OPTIONS.keys()})


@pytest.mark.parametrize("name", ["lab.md", "plans.md"])
def test_the_python_examples_run(tmp_path, name):
    require_lab()
    (tmp_path / "configs").symlink_to(CONFIGS)
    blocks = BLOCK.findall((ROOT / "docs" / name).read_text())
    code = "\n".join(block for language, block in blocks if language == "python")
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_reference_has_every_command_option_and_report_key():
    text = (ROOT / "docs/reference.md").read_text()
    report = netcdc.run("terasort", records=10, workers=2).report
    keys = [
        *report,
        *report["load"],
        *report["bytes"],
        *report["bytes"]["shuffle"],
        *report["seconds"],
    ]
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", text)] == []
    assert [name for name, o in OPTIONS.items() if o.is_flag and f"`{flag(name)}" not in text] == []
    assert [name for name in COMMANDS if f"`netcdc {name}" not in text] == []


@pytest.mark.parametrize("command", [*COMMANDS, "lab up", "lab exec", "lab down"])
def test_every_help_has_an_example(command):
    assert re.search(r"Examples?:\n.*netcdc ", cli(*command.split(), "--help").stdout)


def test_ci_runs_the_test_command_of_the_readme():
    [command] = re.findall(r"^python3 .*pytest$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
