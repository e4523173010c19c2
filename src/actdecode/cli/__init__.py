"""The command line. Each command imports what it needs, so that ``--help`` is quick."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from actdecode.cli.decoders import fit, predict
from actdecode.cli.networks import features, finetune
from actdecode.cli.studies import check, demo, example, init, report, run

COMMANDS: list[Callable[..., None]] = [
    demo,
    example,
    init,
    check,
    run,
    report,
    fit,
    predict,
    features,
    finetune,
]

app = App(
    name="actdecode",
    help="Decode from fMRI which action a person saw in a video. Start with 'actdecode demo'.",
    help_format="markdown",
    default_parameter=Parameter(negative=(), show_default=lambda value: str(value) if value else None),
)
for position, function in enumerate(COMMANDS):
    app.command(function, sort_key=position)


def program() -> None:
    """Be the ``actdecode`` process."""
    # Searching the libraries' objects for cycles, as they load and again at exit, slows a short command.
    gc.set_threshold(50_000)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input exits with 2 and one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not stop a run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    _require_address_space()
    try:
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()  # so that a closed pipe is met here, and not at exit
    except KeyboardInterrupt:
        _stop("Interrupted. Finished work is kept: run the same command to go on.", 130)
    except BrokenPipeError:  # as after '| head'. The command was cut short, perhaps before it wrote its files
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except MemoryError:
        _stop("Out of memory. Lower compute.workers, or use fewer voxels. Finished work is kept.")
    except ImportError as error:
        if "failed to map segment" not in str(error):
            raise
        _stop(f"Out of memory while loading a library ({error}). Raise the limit of 'ulimit -v'.")
    except OSError as error:
        from actdecode.store.atomic import DISK_FULL

        fix = "Free some space" if error.errno in DISK_FULL else "Check the path and its permissions"
        _stop(f"{error.filename or 'A file'}: {error.strerror or error}. {fix}, and run again.")
    except ValueError as error:
        from actdecode.data import InputError

        if not isinstance(error, InputError):
            raise
        _stop(str(error))


def _require_address_space() -> None:
    """Under a smaller cap the numerical libraries hang or abort as they load, where nothing can catch it."""
    import psutil

    if hasattr(psutil, "RLIMIT_AS") and 0 <= (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) < 1 << 30:
        _stop(
            f"This process may use only {cap >> 20} MB of memory, and needs 1 GB or more. Raise 'ulimit -v'."
        )


def _stop(message: str, status: int = 2) -> None:
    print(f"actdecode: {message}", file=sys.stderr)
    sys.exit(status)
