"""The manual against the program."""

import os
import re
import shlex
import shutil
import subprocess
import textwrap

import click
import pytest

import netcdc
from harness import CONFIGS, cli, require_lab
from manual import BLOCK, ROOT, Block, page_blocks, shell
from netcdc.cli.program import COMMANDS, program
from netcdc.config import OPTIONS, Config, flag

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
# The tutorial has a test of its own. tests/lab and tests/launch follow lab.md and deploy.md.
FOLLOWED = ["README.md"] + [
    f"docs/{name}.md"
    for name in (
        "reference",
        "security",
        "input",
        "datasets",
        "builtin",
        "jobs",
        "schemes",
        "plans",
        "sweeps",
    )
]

# The lines that are only parsed, and why.
NOT_RUN = {
    r"python3 -m venv": ".ci/run installs netcdc and runs the tests",
    r"netcdc sweep configs/(paper|table6)\.yaml": "takes minutes",
    r"netcdc (worker|.*--hosts|.*--dask|.*--listen) ": "needs other machines",
    r"netcdc lab exec \d -- iperf3": "must wait for its server, as it does in tests/lab",
    r"ring = |Transmission\(sender": "excerpts from configs/my_scheme.py, which their page runs",
}


def help_blocks(command):
    """The examples in a command's help, and in those of the commands under it."""
    [example] = re.findall(r"Examples?:\n((?:.+\n?)+)", command.help)
    yield Block("sh", textwrap.dedent(example))
    if command is not program and isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from help_blocks(subcommand)


HELPS = {"netcdc": program} | {name: program.get_command(None, name) for name in COMMANDS}
EXAMPLES = {str(page.relative_to(ROOT)): list(page_blocks(page)) for page in PAGES} | {
    f"{name} --help": list(help_blocks(command)) for name, command in HELPS.items()
}


def follow(blocks, folder):
    """Do as a reader would, and return what was printed.

    Blocks that name a file are saved, and shell blocks are run, in order. The other Python blocks
    then run as one program.
    """
    script, python = [], []
    for language, code, file, _ in blocks:
        lines = [line for line in code.splitlines() if not any(re.match(p, line) for p in NOT_RUN)]
        if file:
            script.append(f"printf %s {shlex.quote(code)} > {file}")
        elif language == "python":
            python += lines
        elif language == "sh":
            script += lines
    if python:
        script.append(shlex.join(["python", "-c", "\n".join(python)]))
    text = "\n".join(script)
    if re.search(r"--lab |netcdc[ .]lab ", text):
        require_lab()
    state = {"XDG_STATE_HOME": str(folder)}
    try:
        return shell(text, state, cwd=folder)
    finally:
        if "netcdc lab up" in text:
            cli("lab", "down", env=os.environ | state)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """What the examples take for granted, outside the tutorial."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(CONFIGS, folder / "configs")
    for name in ("README.md", "book.txt"):
        shutil.copy(ROOT / "README.md", folder / name)
    netcdc.run("terasort", records=100, workers=2, report=folder / "results/run.json")
    for name in ("a.json", "b.json", "coded.json", "uncoded.json"):
        shutil.copy(folder / "results/run.json", folder / name)
    return folder


def test_the_tutorial_from_an_empty_folder(tmp_path):
    printed = follow(EXAMPLES["docs/tutorial.md"], tmp_path)
    assert printed.count("verified.") == 4
    words = [word for path in (tmp_path / "configs").iterdir() for word in path.read_text().split()]
    assert f"\n1\t{sum(len(word) == 1 for word in words)}\n" in printed


@pytest.mark.parametrize("name", [*FOLLOWED, *(f"{name} --help" for name in HELPS)])
def test_the_examples_run(readers_files, tmp_path, name):
    follow(EXAMPLES[name], shutil.copytree(readers_files, tmp_path / "reader"))


def test_the_python_of_the_lab_page(tmp_path):
    python = [block for block in EXAMPLES["docs/lab.md"] if block.language == "python"]
    assert "qdisc" in follow(python, tmp_path)


@pytest.mark.parametrize(
    "block", [Block("sh", "netcdc verify nothing | cat\ntrue"), Block("python", "assert False")]
)
def test_a_broken_example_is_noticed(tmp_path, block):
    with pytest.raises(AssertionError):
        follow([block], tmp_path)


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_each_exception_is_still_needed(pattern):
    code = "\n".join(block.code for blocks in EXAMPLES.values() for block in blocks)
    assert re.search(f"^(?:{pattern})", code, re.MULTILINE)


@pytest.mark.parametrize("name", EXAMPLES)
def test_commands_parse_and_code_compiles(name):
    for language, code, *_ in EXAMPLES[name]:
        if language == "python":
            compile(code, name, "exec")
        if language == "sh":
            subprocess.run(["bash", "-nc", code], check=True)
        for line in re.findall(r"(?:^|&& )(?:\.venv/bin/)?netcdc ([^&|>\n]*)", code, re.MULTILINE):
            words = shlex.split(line, comments=True)
            command = program
            while isinstance(command, click.Group):
                command = command.get_command(None, words.pop(0))
            context = command.make_context("netcdc", words)
            assert context.args == []
            Config.from_options({n: v for n, v in context.params.items() if n in OPTIONS})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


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


def test_the_help_of_run_has_the_defaults_of_the_reference():
    rows = re.findall(
        r"(?m)^\| `(--[\w-]+).* \| (\S+) \|$", (ROOT / "docs/reference.md").read_text()
    )
    helps = {option.opts[0]: getattr(option, "help", None) or "" for option in HELPS["run"].params}
    shown = {name: m[1] for name, h in helps.items() if (m := re.search(r"Default: (.*)\.$", h))}
    assert shown == dict(rows) != {}


def test_ci_runs_the_test_command_of_the_readme():
    [command] = re.findall(r"^python3 .*pytest$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
