"""The `detkit` command. Each module parses its options, calls the library and prints."""

import io
import sys

import typer

from detkit._core.errors import InputError
from detkit.cli import bench, convert, demo, evaluate, postprocess, roc, semantic
from detkit.cli.console import note, show_compilation

app = typer.Typer(
    help="Post-process detector outputs, score detections and benchmark NMS.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("demo")(demo.run)
app.command("postprocess")(postprocess.run)
app.command("eval")(evaluate.run)
app.command("eval-semantic")(semantic.run)
app.command("roc")(roc.run)
app.command("convert")(convert.run)
app.add_typer(bench.app, name="bench")


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, and with 2 on bad input."""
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
