"""netcdc examples"""

import os
from pathlib import Path

import click

from netcdc.errors import InputError


@click.command("examples", short_help="Copy the example configs, jobs and designs.")
@click.argument("folder", metavar="[DIR]", default="configs", type=Path)
def command(folder: Path) -> None:
    """Copy the examples into DIR, by default configs/. Files that exist are left as they are.

    \b
    Example:
      netcdc examples
      netcdc plan --design configs/example3.design.yaml
    """
    package = Path(__file__).parents[1]
    # A wheel carries inside the package what a checkout has beside it.
    source = package / "examples" if (package / "examples").is_dir() else package.parent / "configs"
    examples = sorted(path for path in source.glob("[!.]*") if path.is_file())
    if not examples:
        raise InputError("This copy of netcdc has no examples. Install it from its wheel.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for example in examples:
            if os.path.lexists(target := folder / example.name):
                click.echo(f"netcdc: Kept the existing {target}.", err=True)
                continue
            with target.open("xb") as file:
                file.write(example.read_bytes())
            click.echo(target)
    except OSError as error:
        raise InputError(f"Cannot copy the examples to {folder}: {error.strerror}.") from None
