"""The command line entry point. Each module adds its commands to `app`, and imports their dependencies lazily."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys

import typer

from pairsift.cli.options import app
from pairsift.cli.output import print_warning
from pairsift.utils.error_messages import format_expected_error

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")


def _skip_final_collection() -> None:
    """It only delays the exit, but without it Triton, which torch imports, prints leak warnings."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # Startup allocates many objects and little garbage; a higher threshold saves a sixth of its time.
    gc.set_threshold(50_000)
    # pairsift multiplies no matrices with numpy, whose BLAS threads would spin briefly on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(_skip_final_collection)
    try:
        sys.exit(app(standalone_mode=False))
    except typer.Abort:
        sys.exit(130)
    except Exception as error:
        if format_usage_error := getattr(error, "format_message", None):
            print_warning(f"{format_usage_error()} See `pairsift --help`.")
            sys.exit(2)
        if message := format_expected_error(error):
            print_warning(message)
            sys.exit(1)
        raise
