"""The `detkit` command. Each module parses its options, calls the library and prints."""

import io
import sys

import typer

from detkit._core.errors import InputError
from detkit.cli import (
    bench,
    compare,
    convert,
    demo,
    errors,
    evaluate,
    postprocess,
    roc,
    semantic,
    thresholds,
    tune,
)
from detkit.cli.console import note, show_compilation
from detkit.cli.groups import with_groups

app = typer.Typer(
    help="Post-process detector outputs, score detections and benchmark NMS.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS = {
    "demo": demo,
    "postprocess": postprocess,
    "eval": evaluate,
    "thresholds": thresholds,
    "tune": tune,
    "compare": compare,
    "errors": errors,
    "eval-semantic": semantic,
    "roc": roc,
    "convert": convert,
}
for name, module in COMMANDS.items():
    app.command(name)(with_groups(module.run))
app.add_typer(bench.app, name="bench")


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 if a gate failed, and 2 on bad input."""
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a class name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with show_compilation():
            app(arguments, prog_name="detkit")
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
