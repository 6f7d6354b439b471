"""netcdc report"""

from pathlib import Path

import click

from netcdc.errors import InputError


@click.command("report", short_help="Make figures and tables from run reports.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--out", metavar="FILE.html", required=True, help="The page to write.")
@click.option("--figures", metavar="DIR", help="Also write each figure here, as PDF and SVG.")
def command(paths: tuple[str, ...], out: str, figures: str | None) -> None:
    """Write one self-contained page. PATH is a run report, a folder of them, or a sweep's folder.

    \b
    Examples:
      netcdc report results/ --out report.html --figures figures/
      netcdc report coded.json uncoded.json --out report.html
    """
    from netcdc.sweeps.reading import gather
    from netcdc.views import html

    # In `--out *.json`, the first report would be lost.
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} must end in .html. For PDF and SVG, add --figures DIR.")
    html.write_page(*gather(paths), Path(out), Path(figures) if figures else None)
    click.echo(out)
