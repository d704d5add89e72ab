"""The command groups. Commands import the library inside their bodies, to keep `--help` quick."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option(help="The folder to write to.")]

app = typer.Typer(
    name="bmigym",
    help="Closed-loop brain-machine interface simulators.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
reproduce = typer.Typer(help="Rerun a paper's experiments beside its published figures.")
app.add_typer(reproduce, name="reproduce", no_args_is_help=True)
