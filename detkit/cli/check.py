"""`detkit check`."""

from pathlib import Path
from typing import Annotated

from detkit._core.errors import InputError, option
from detkit.checking.check import check
from detkit.checking.findings import KINDS, as_kinds
from detkit.cli.console import finish, step
from detkit.cli.inputs import TruthOptions, TruthPath
from detkit.cli.options import Option
from detkit.cli.outputs import Output, Report
from detkit.report.check import of_check
from detkit.report.check_page import write_check_report
from detkit.report.documents import MOST_LISTED, as_text, save
from detkit.report.html import check_report


def run(
    truth: TruthPath,
    *,
    photos: Annotated[
        Path | None, Option(help="The folder of the images, if it is not beside the labels.")
    ] = None,
    fail_on: Annotated[
        str | None,
        Option(
            help=f"Exit with 1 on any finding, or on these kinds: {', '.join(KINDS)}.",
            metavar="any|KIND,...",
        ),
    ] = None,
    top: Annotated[int, Option(min=1, help="How many of each kind to print.")] = MOST_LISTED,
    report: Report = None,
    output: Output,
    reading: TruthOptions,
) -> None:
    """Without --split, it checks every split.

    \b
    Examples:
      detkit check data.yaml --report labels.html
      detkit check instances_val.json --photos val/ --fail-on malformed,empty,duplicate
    """
    if reading.truth_swap_axes or reading.truth_undo:
        flag = option("truth_undo" if reading.truth_undo else "truth_swap_axes")
        raise InputError(f"labels are checked as they are written: leave out {flag}")
    kinds = None if fail_on is None else as_kinds(fail_on)
    output.check([truth])
    if report:
        check_report(report, [truth])
    with step(f"Checking {truth}"):
        result = check(
            truth,
            photos=photos,
            split=reading.split,
            format=reading.truth_format,
            names=reading.names,
            image_sizes=reading.image_sizes,
            box_format=reading.truth_box_format,
            class_field=reading.class_field,
        )
    output.check(result.inputs)
    if report:
        with step(f"Writing {report}"):
            write_check_report(result, report)
    if output.output:
        save(of_check(result, None), output.output)
    document = of_check(result, top)
    failures = None if kinds is None else result.failures(kinds)
    finish(document.data, as_text(document.blocks), output.as_json, failures)
