"""Tasks for `run_in_subprocess`. Pickling requires module-level functions."""

import os
import signal

from pairsift.errors import UserError


def count_with_progress(on_progress):
    for done in range(3):
        on_progress("Counting", done, 3)
    return os.getpid()


def record_cancellation(path, on_progress):
    try:
        on_progress("Working", 0, 1)
    except UserError as error:
        path.write_text(str(error))
        raise


def raise_error(error, on_progress):
    raise error


def kill_process(on_progress):
    os.kill(os.getpid(), signal.SIGKILL)
