"""The options that say where a command's findings go."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from detkit._core.files import check_output, check_suffix
from detkit.cli.console import Json, finish
from detkit.cli.options import Option
from detkit.formats.sidecars.photos import images_in
from detkit.report.documents import FORMATS_BY_SUFFIX, Document, as_text, save

Report = Annotated[Path | None, Option(help="Write a self-contained page to this .html file.")]


def with_images(paths: Iterable[Path | None]) -> Iterator[Path]:
    """The paths that were given, and the images in those that are folders."""
    for path in filter(None, paths):
        yield path
        if path.is_dir():
            yield from images_in(path)


@dataclass(frozen=True)
class Output:
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write it to this .csv or .md file.")
    ] = None
    as_json: Json = False

    def check(self, inputs: Iterable[Path]) -> None:
        """Call it before any work is done, and again once it is known which files were read."""
        if self.output:
            check_suffix(self.output, FORMATS_BY_SUFFIX)
            check_output(self.output, inputs)

    def finish(self, document: Document, failures: Sequence[str] | None = None) -> None:
        if self.output:
            save(document, self.output)
        finish(document.data, as_text(document.blocks), self.as_json, failures)
