"""The options of `--report`."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from detkit._core.errors import InputError, option
from detkit.cli.console import note, step
from detkit.cli.options import REPORT, Option
from detkit.cli.outputs import Report
from detkit.report.evaluation import Slices

if TYPE_CHECKING:
    from detkit.report.page import Model
    from detkit.report.page_photos import PhotoOptions


@dataclass(frozen=True)
class Reporting:
    HEADING = REPORT

    report: Report = None
    link_photos: Annotated[
        bool, Option("--link-photos", help="Link the report to every photo, and copy none.")
    ] = False
    photo_budget: Annotated[
        float | None, Option(min=0, help="Megabytes of photos in the report. By default 20.")
    ] = None

    def check(
        self, inputs: Iterable[Path], photos: Path | None, runs_model: bool, models: int = 1
    ) -> None:
        """Call it before any work is done, and again once it is known which files were read."""
        if self.report:
            from detkit.report.page import check_page

            check_page(self.report, inputs, self._photo_options(photos), models)
        elif self.link_photos or self.photo_budget is not None:
            raise InputError("--link-photos and --photo-budget are for --report")
        elif photos and not runs_model:
            raise InputError("--photos is for a model, or for --report")

    def write(
        self,
        models: Sequence["Model"],
        title: str,
        photos: Path | None,
        groups: Sequence[Any],
        slices: Slices | None = None,
    ) -> None:
        """`groups` are the dataclasses of options that the numbers depend on."""
        from detkit.report.page import write_page

        assert self.report is not None
        options = " ".join(text for group in groups for text in _as_typed(group))
        with step(f"Writing {self.report}"):
            shown = self._photo_options(photos)
            for warning in write_page(models, self.report, title, shown, slices, options):
                note(f"Warning: {warning}")

    def _photo_options(self, photos: Path | None) -> "PhotoOptions":
        from detkit.report.page_photos import PhotoOptions

        options = PhotoOptions(photos, self.link_photos)
        if self.photo_budget is None:
            return options
        return options._replace(budget_mb=self.photo_budget)


def _as_typed(group: Any) -> Iterable[str]:
    """Those that are not at their defaults. A page may be passed on, so it shows no folders."""
    for field in fields(group):
        if (value := getattr(group, field.name)) == field.default:
            continue
        for each in value if isinstance(value, list) else [value]:
            text = each.name if isinstance(each, Path) else each
            keyword = field.name.replace("settings", "set")
            yield option(keyword, shlex.quote(text) if isinstance(text, str) else text)
