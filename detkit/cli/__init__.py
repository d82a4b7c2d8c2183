"""The `detkit` command. Each module parses its options, calls the library and prints."""

import gc
import io
import os
import sys
import traceback
import warnings
from pathlib import Path

from detkit.cli.streams import write_error

DONE, GATE_FAILED, BAD_INPUT, CRASHED, INTERRUPTED = 0, 1, 2, 3, 130


def main(arguments: list[str] | None = None) -> None:
    """Exits with one of the statuses above: with 1 only if a gate failed."""
    if arguments is not None:
        _run(arguments)
        return
    # The process is this command's alone. The idle threads of NumPy's linear algebra would spin,
    # and the collector would search the imported modules again and again, and once more at exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    try:
        _run(sys.argv[1:])
    finally:
        gc.freeze()


def _run(arguments: list[str]) -> None:
    if sys.stderr is None:  # started with it closed
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115 - for the life of the process
    try:
        status = _status_of(arguments)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except MemoryError:
        write_error("Error: out of memory\n")
        status = CRASHED
    except Exception:  # Python would exit with 1, which a pipeline would take for a failed gate
        write_error(traceback.format_exc())
        status = CRASHED
    sys.exit(status)


def _status_of(arguments: list[str]) -> int:
    import click

    from detkit._core.errors import DetkitWarning, InputError, naming_flags
    from detkit.cli.commands import application
    from detkit.cli.console import GateError, note, show_compilation

    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # A command prints its warnings itself.
        quietly = warnings.catch_warnings(action="ignore", category=DetkitWarning)
        with show_compilation(), naming_flags(), quietly:
            application()(arguments, prog_name="detkit", standalone_mode=False)
    except GateError:
        return GATE_FAILED
    except InputError as error:
        note(f"Error: {error}")
        return BAD_INPUT
    except click.ClickException as error:
        error.show(message := io.StringIO())
        write_error(message.getvalue())
        return BAD_INPUT
    except click.Abort:
        return INTERRUPTED
    except SystemExit:  # click's own, after shell completion or help written to a closed pipe
        return DONE
    return DONE
