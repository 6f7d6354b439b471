"""netcdc token"""

import click


@click.command("token", short_help="Make a secret for a coordinator and its workers.")
def command() -> None:
    """Print a new secret. Whoever has it can run code on your workers.

    \b
    Example:
      export NETCDC_TOKEN=$(netcdc token)
    """
    from netcdc.transport.identity import new_token

    click.echo(new_token())
