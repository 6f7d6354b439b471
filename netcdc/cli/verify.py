"""netcdc verify"""

import click


@click.command("verify")
@click.argument("file")
@click.option("--json", "in_json", is_flag=True, help="Print the result and figures as JSON.")
def command(file: str, in_json: bool) -> None:
    """Prove that a plan file decodes.

    Otherwise, name a worker and an IV that it does not get, and exit with status 1.

    \b
    Example:
      netcdc plan --design pg:2,2 --out plan.json
      netcdc verify plan.json
    """
    from netcdc.errors import CheckError
    from netcdc.plans.files import read_plan
    from netcdc.plans.summary import summarise
    from netcdc.plans.verifier import verify
    from netcdc.views.columns import as_json, printable
    from netcdc.views.plan import show_figures

    plan = read_plan(file)
    try:
        verify(plan)
    except CheckError as error:
        if in_json:
            click.echo(as_json({"verified": False, "error": str(error)} | summarise(plan)))
        raise
    if in_json:
        click.echo(as_json({"verified": True} | summarise(plan)))
    else:
        proof = f"{printable(file)} decodes: every worker can solve for every IV that it needs."
        click.echo("\n".join([proof, "", *show_figures(plan)]))
