"""The `detkit` command. Each module parses its options, calls the library and prints."""

import gc
import io
import os
import sys
import traceback
import warnings
from importlib import import_module
from pathlib import Path

from detkit import __version__
from detkit.cli.streams import write_error

DONE, GATE_FAILED, BAD_INPUT, CRASHED, INTERRUPTED = 0, 1, 2, 3, 130

COMMANDS = {
    "demo": "demo",
    "postprocess": "postprocess",
    "eval": "evaluate",
    "thresholds": "thresholds",
    "tune": "tune",
    "compare": "compare",
    "errors": "errors",
    "eval-semantic": "semantic",
    "roc": "roc",
    "convert": "convert",
    "bench": "bench",
}
"""The module of each."""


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
    from detkit.cli.console import GateError, note, show_compilation
    from detkit.cli.options import as_command

    app = click.Group(
        help="Post-process detector outputs, score detections and benchmark NMS.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    click.version_option(__version__)(app)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        run = import_module(f"detkit.cli.{COMMANDS[name]}").run
        if name == "bench":
            about = "Race detkit against other libraries."
            app.add_command(click.Group(name, [as_command("nms", run)], help=about))
        else:
            app.add_command(as_command(name, run))

    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # A command prints its warnings itself.
        quietly = warnings.catch_warnings(action="ignore", category=DetkitWarning)
        with show_compilation(), naming_flags(), quietly:
            app(arguments, prog_name="detkit", standalone_mode=False)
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
