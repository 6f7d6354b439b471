"""netcdc plan"""

import os
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from netcdc.cli.options import SCHEME, config_options
from netcdc.config import Config
from netcdc.errors import InputError


@click.command("plan")
@config_options(*SCHEME)
@click.option("--out", metavar="FILE", help="Write the plan file.")
@click.option("--json", "in_json", is_flag=True, help="Print the plan's figures as JSON.")
@click.option("--all", "everything", is_flag=True, help="Show every worker and transmission.")
def command(out: str | None, in_json: bool, everything: bool, **options: Any) -> None:
    """Show a plan's placement, transmissions and load.

    Nothing runs. With only sizes, the planner chooses a scheme and says why.

    \b
    Examples:
      netcdc plan --design pg:2,2
      netcdc plan --workers 10 --out plan.json
    """
    from netcdc.designs.analysis import describe
    from netcdc.designs.catalogue import build_design
    from netcdc.plans.files import write_plan
    from netcdc.plans.summary import summarise
    from netcdc.schemes import choose
    from netcdc.views.columns import as_json, printable
    from netcdc.views.plan import show_design, show_figures, show_tables

    config = Config.from_options(options)
    if out and config.design and os.path.realpath(out) == os.path.realpath(config.design):
        raise InputError(f"--out {out} is the design file. Name another.")
    with redirect_stdout(sys.stderr):  # What a user's scheme prints is no result.
        choice = choose(config)
    design = build_design(choice.design) if choice.design else None
    if out:
        write_plan(choice.plan, out)
        click.echo(f"Wrote {printable(out)}.", err=True)
    if in_json:
        names = {"scheme": choice.scheme, "design": choice.design, "reason": choice.reason}
        click.echo(as_json(names | {"kind": design and describe(design)} | summarise(choice.plan)))
        return
    lines = [f"Plan: {printable(choice.reason)}", *(show_design(design) if design else ())]
    lines += ["", *show_tables(choice.plan, everything), "", *show_figures(choice.plan)]
    click.echo("\n".join(lines))
