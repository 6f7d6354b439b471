"""netcdc sweep"""

from typing import Any

import click

from netcdc.cli.options import NETWORK, config_options
from netcdc.errors import RunError

_OVERRIDES = (
    "input", "records", "seed", "param", "transport", "staged", "verify",
    "listen", "hosts", "dask", "lab", *NETWORK,
)  # fmt: skip


@click.command("sweep", short_help="Run a grid of jobs, and draw the results.")
@click.argument("config")
@click.option("--output", "folder", metavar="DIR", required=True, help="The results folder.")
@click.option("--repeats", metavar="N", help="Runs of each point.")
@click.option("--timeout", metavar="TIME", help="Give up a run after this long, like 10min.")
@config_options(*_OVERRIDES)
def command(config: str, folder: str, **options: Any) -> None:
    """Run every point of CONFIG, and leave reports, a CSV table and an HTML page in DIR.

    CONFIG has the options of `netcdc run`, with a grid or a list of cases. Flags win over it. Run
    the same command again to resume, or to retry the runs that failed.

    \b
    Examples:
      netcdc sweep configs/paper.yaml --output results/
      netcdc sweep configs/table6.yaml --output trial/ --records 2e4 --repeats 1
    """
    from netcdc.sweeps import sweep
    from netcdc.views.progress import showing_progress

    with showing_progress() as progress:
        try:
            result = sweep(config, folder, progress=progress, **options)
        except KeyboardInterrupt:
            raise RunError("Interrupted. Run the same command to resume.") from None
    done, failed, skipped = (len(result.having(s)) for s in ("done", "failed", "skipped"))
    click.echo(f"Runs done: {done}. Runs failed: {failed}. Points with no scheme: {skipped}.")
    click.echo(f"Table: {result.table}")
    if result.page:
        click.echo(f"Page:  {result.page}")
    if failed:
        raise RunError("Some runs failed; the table says why. Run the same command to retry them.")
