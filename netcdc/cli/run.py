"""netcdc run"""

import json
from typing import Any

import click

from netcdc.cli.options import config_options
from netcdc.config import OPTIONS


@click.command("run", short_help="Run a job as its coordinator.")
@click.argument("job")
@config_options(*(name for name, option in OPTIONS.items() if option.is_flag))
@click.option("--json", "as_json", is_flag=True, help="Print the report in place of the summary.")
def command(job: str, as_json: bool, **options: Any) -> None:
    """Run JOB: terasort, wordcount, pagerank, fft2, a .py file or a .yaml config.

    \b
    Examples:
      netcdc run wordcount --input book.txt --design pg:2,2 --output out/
      netcdc run terasort --records 1e6 --workers 10 --lab netns --rate 100mbit
    """
    from netcdc import api
    from netcdc.views.progress import showing_progress
    from netcdc.views.summary import summarise_run

    with showing_progress() as progress:
        report = api.run(job, fetch=False, progress=progress, **options).report
    click.echo(json.dumps(report, indent=1) if as_json else summarise_run(report))
