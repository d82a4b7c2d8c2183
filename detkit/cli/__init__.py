"""The `detkit` command. Each module parses its options, calls the library and prints."""

import gc
import io
import os
import sys
from importlib import import_module

from detkit import __version__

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
    """Exits with 0 when done, 1 if a gate failed, and 2 on bad input."""
    if arguments is not None:
        _run(arguments)
        return
    # The process is this command's alone. The idle threads of NumPy's linear algebra would spin,
    # and the collector would search the imported modules again and again, and once more at exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    import_module("detkit._core.processes").own_process()  # this loads NumPy, so it comes last
    try:
        _run(sys.argv[1:])
    finally:
        gc.freeze()


def _run(arguments: list[str]) -> None:
    import click

    from detkit._core.errors import InputError, naming_flags
    from detkit.cli.console import note, show_compilation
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
        with show_compilation(), naming_flags():
            app(arguments, prog_name="detkit")
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
