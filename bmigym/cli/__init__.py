"""The `bmigym` command: argument parsing and printing only."""

import gc
import importlib
import io
import pkgutil
import sys

from bmigym.cli.app import app


def main() -> None:
    """Run the command line. Bad input ends in one line on standard error and exit status 1."""
    gc.set_threshold(20_000)  # At the default, importing and compiling spend a second collecting.
    for module in pkgutil.iter_modules(__path__):  # Each registers its commands on import.
        importlib.import_module(f"{__name__}.{module.name}")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal has ² or µ.
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except (ValueError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
