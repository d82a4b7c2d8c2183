"""The options that say where a command's findings go."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from detkit._core.files import check_output
from detkit.cli.console import Json, finish
from detkit.cli.options import Option
from detkit.report.documents import Document, as_text, check_export_name, save

Report = Annotated[Path | None, Option(help="Write a self-contained page to this .html file.")]


@dataclass(frozen=True)
class Output:
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write it to this .csv or .md file.")
    ] = None
    as_json: Json = False

    def check(self, inputs: Iterable[Path]) -> None:
        """Before any work is done."""
        if self.output:
            check_export_name(self.output)
            check_output(self.output, inputs)

    def finish(self, document: Document, failures: Sequence[str] | None = None) -> None:
        if self.output:
            save(document, self.output)
        finish(document.data, as_text(document.blocks), self.as_json, failures)
