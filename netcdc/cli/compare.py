"""netcdc compare"""

import shutil
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from netcdc.cli.options import config_options


@click.command("compare")
@config_options("workers", "replicas", "reducers")
@click.option("--design", "designs", metavar="D", multiple=True, help="Add a design; repeatable.")
@click.option(
    "--scheme", "schemes", metavar="FILE.py:FUNCTION", multiple=True, help="Add your own scheme."
)
@click.option("--plan", "plans", metavar="FILE", multiple=True, help="Add a plan file.")
@config_options("topology", "rate", "rounds")
@click.option("--size", metavar="SIZE", help="The data to predict times for; default 100MB.")
@click.option("--csv", "in_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "in_json", is_flag=True, help="Print JSON.")
def command(in_csv: bool, in_json: bool, **options: Any) -> None:
    """Show every scheme that fits, side by side.

    With --rate, also predict each scheme's time at the link limit, placement included.

    \b
    Examples:
      netcdc compare --workers 7
      netcdc compare --workers 13 --topology switched --rate 1gbit --rounds 10
    """
    from netcdc.schemes.comparison import compare
    from netcdc.views.columns import as_json, printable
    from netcdc.views.compare import show_comparison, with_decimals
    from netcdc.views.spreadsheet import write_csv

    if in_csv and in_json:
        raise click.UsageError("Choose one of --csv and --json.")
    with redirect_stdout(sys.stderr):  # What a user's scheme prints is no result.
        comparison = compare(**options)
    if in_csv:
        write_csv(map(with_decimals, comparison.rows), sys.stdout)
    elif in_json:
        click.echo(as_json(comparison.rows))
    else:
        width = shutil.get_terminal_size(fallback=(sys.maxsize, 0)).columns
        click.echo("\n".join(show_comparison(comparison.rows, width)))
    for note in comparison.notes:
        click.echo(printable(note), err=in_csv or in_json)
