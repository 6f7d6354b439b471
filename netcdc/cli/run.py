"""netcdc run"""

import json
from typing import Any

import click

from netcdc.cli.importing import lasting_imports
from netcdc.cli.options import config_options
from netcdc.config import OPTIONS
from netcdc.errors import InputError

# The heading that each of these options opens in the help, as in docs/reference.md.
_SECTIONS = {
    "design": "Scheme",
    "input": "Input and output",
    "param": "Job",
    "transport": "Transport",
    "listen": "Workers",
    "lab": "Lab",
    "as_json": "Other",
}


class _InSections(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        heading = "Options"
        for parameter in self.get_params(ctx):
            heading = _SECTIONS.get(parameter.name or "", heading)
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=22)


@click.command(
    "run",
    cls=_InSections,
    short_help="Run a job as its coordinator.",
    context_settings={"allow_extra_args": True},
)
@click.argument("job")
@config_options(*(name for name, option in OPTIONS.items() if option.is_flag))
@click.option("--json", "as_json", is_flag=True, help="Print the report in place of the summary.")
def command(job: str, as_json: bool, **options: Any) -> None:
    """Run JOB: terasort, wordcount, pagerank, fft2, a .py file or a .yaml config.

    \b
    Examples:
      netcdc run wordcount --input book.txt --workers 3 --output out/
      netcdc run terasort --records 1e5 --workers 4 --lab netns --rate 100mbit
    """
    with lasting_imports():
        from netcdc import api
        from netcdc.views.progress import showing_progress
        from netcdc.views.summary import summarise_run

    if extra := click.get_current_context().args:
        raise InputError(
            f"Unexpected argument {extra[0]!r}. Put --input before each input file, "
            "and quote a glob or a value with spaces, as in --input '*.txt'."
        )
    with showing_progress() as progress:
        result = api.run(job, fetch=False, progress=progress, **options)
    report = result.report
    click.echo(json.dumps(report, indent=1) if as_json else summarise_run(report, result.parts))
