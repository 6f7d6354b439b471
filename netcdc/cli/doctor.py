"""netcdc doctor"""

from typing import Any

import click

from netcdc.cli.options import config_options


@click.command("doctor", short_help="Check this machine or a cluster.")
@config_options(
    "hosts", "dask", "listen", "workers", "ports", "mtu", "socket_buffer", "spill", "join_timeout"
)
@click.option("--json", "in_json", is_flag=True, help="Print the findings as JSON.")
def command(in_json: bool, **options: Any) -> None:
    """Check this machine, or a cluster, with a small real run.

    Each problem comes with its remedy. The exit status is 1 only if a run could not work.

    \b
    Examples:
      netcdc doctor
      netcdc doctor --hosts hosts.txt
      netcdc doctor --listen 0.0.0.0:7000 --workers 7
    """
    from dataclasses import asdict

    from netcdc.doctor import can_run, examine
    from netcdc.views.columns import as_json
    from netcdc.views.doctor import show_findings
    from netcdc.views.progress import showing_progress

    with showing_progress():
        findings = examine(options)
    fields = {"can_run": can_run(findings), "findings": list(map(asdict, findings))}
    click.echo(as_json(fields) if in_json else show_findings(findings))
    if not can_run(findings):
        raise SystemExit(1)
