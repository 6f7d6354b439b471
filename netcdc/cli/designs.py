"""netcdc designs"""

from typing import Any

import click

from netcdc.cli.options import config_options
from netcdc.config import Config


@click.command("designs")
@config_options("workers")
@click.option("--json", "in_json", is_flag=True, help="Print the designs as JSON.")
def command(in_json: bool, **options: Any) -> None:
    """List the designs on offer.

    Without --workers, list their families.

    \b
    Example:
      netcdc designs --workers 14
    """
    from netcdc.designs.catalogue import catalogue, designs_for
    from netcdc.designs.refusals import MAX_WORKERS, refuse_above
    from netcdc.views.columns import as_json
    from netcdc.views.designs import as_row, show_designs, show_families

    workers = Config.from_options(options).workers
    refuse_above(MAX_WORKERS, workers or 0, "workers", "Such a design")
    if in_json:
        click.echo(as_json([*map(as_row, designs_for(workers) if workers else catalogue())]))
    else:
        click.echo("\n".join(show_designs(workers) if workers else show_families()))
