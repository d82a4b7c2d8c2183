"""`detkit calibration`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from detkit._core.errors import InputError, blaming, option
from detkit._core.files import check_output, check_suffix
from detkit.analysis.calibration import Calibration, Settings, calibration
from detkit.analysis.calibrator import Calibrator, check_calibrator_name
from detkit.analysis.calibrator_fit import fit_calibrator
from detkit.cli.console import note
from detkit.cli.inputs import DetectionsPath, TruthPath
from detkit.cli.options import Option
from detkit.cli.outputs import Output, with_images
from detkit.cli.scoring import Scoring
from detkit.evaluation.evaluate import evaluate
from detkit.evaluation.result import state_of
from detkit.formats.write import check_detections_name, write_detections
from detkit.plots.figures import PICTURE_SUFFIXES, new_figure, save_figure
from detkit.plots.reliability import plot_reliability
from detkit.report.calibration import of_calibration, of_fit


@dataclass(frozen=True)
class FitOptions:
    target: Annotated[
        str | None, Option(help="What a fitted score predicts: iou (the default) or precision.")
    ] = None
    per_class: Annotated[
        bool | None,
        Option("--per-class/--pooled", help="Fit for each class, or (default) for all."),
    ] = None
    holdout: Annotated[
        float | None, Option(help="The share of the images that judge the fit. By default 0.5.")
    ] = None
    seed: Annotated[int | None, Option(min=0, help="The seed of the random choice of images.")] = (
        None
    )

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def run(
    truth: TruthPath,
    detections: DetectionsPath,
    *,
    score: Annotated[
        float | None,
        Option(
            help="Scores of at least this count. By default each class's LRP-optimal one, and for "
            "--fit 0."
        ),
    ] = None,
    lrp_thresholds: Annotated[
        bool, Option("--lrp-thresholds", help="Let --fit drop scores below the LRP-optimal ones.")
    ] = False,
    localization_iou: Annotated[
        float, Option(help="The least IoU of a match for LaECE and LaACE. --iou is D-ECE's.")
    ] = 0.0,
    official: Annotated[
        bool, Option("--official", help="Keep the reference code's quirks, as papers do.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Draw reliability diagrams to this .png, .svg or .pdf file.")
    ] = None,
    fit: Annotated[str | None, Option(help="Fit a mapping of scores: platt or isotonic.")] = None,
    fitting: FitOptions,
    save: Annotated[Path | None, Option(help="Write what --fit made to this .json file.")] = None,
    apply: Annotated[Path | None, Option(help="First apply the calibrator in this file.")] = None,
    calibrated: Annotated[
        Path | None, Option(help="With --fit or --apply: write the calibrated detections here.")
    ] = None,
    output: Output,
    scoring: Scoring,
) -> None:
    """
    \b
    Examples:
      detkit calibration truth.json found.json --plot reliability.png
      detkit calibration truth.json found.json --score 0.3 --json
      detkit calibration truth.json found.json --fit platt --save calibrator.json
      detkit calibration test.json new.json --apply calibrator.json --calibrated better.json
    """
    if fit and apply:
        raise InputError("give --fit or --apply, not both")
    if not fit and (unused := [*fitting.stated, *(["save"] if save else [])]):
        raise InputError(f"{option(unused[0])} needs --fit platt or --fit isotonic")
    if lrp_thresholds and (score is not None or not fit):
        raise InputError("--lrp-thresholds is for --fit, in place of --score")
    if calibrated and not (fit or apply):
        raise InputError("--calibrated needs --fit or --apply")
    if fit and plot and fitting.holdout == 0:
        raise InputError("--plot shows the held-out images, and --holdout 0 leaves none")
    if plot:
        check_suffix(plot, PICTURE_SUFFIXES)
    if save:
        check_calibrator_name(save)
    if calibrated:
        check_detections_name(calibrated)
    outputs = list(filter(None, [plot, save, calibrated, output.output]))
    inputs = [truth, detections, *scoring.files, *filter(None, [apply])]
    output.check(inputs)
    _check_outputs(outputs, inputs)
    settings = Settings.checked(scoring.iou, localization_iou, official)._asdict()
    calibrator = Calibrator.load(apply) if apply else None

    result = scoring.result(scoring.truth(truth), detections)
    _check_outputs(outputs, list(with_images([*inputs, *result.inputs])))
    found = result.found
    if not result.protocol.class_agnostic:  # a calibrator knows classes as the ground truth does
        classes = state_of(result).joined.tables()[1].classes
        found = found.replace_unchecked(classes=classes, class_names=result.class_names)
    if fit:
        least = None if lrp_thresholds else score or 0.0
        fitted = fit_calibrator(result, fit, min_score=least, **fitting.stated, **settings)
        calibrator, document = fitted.calibrator, of_fit(fitted)
        drawn = {"Before: ": fitted.before, "After: ": fitted.after}
    else:
        if calibrator:  # it has thresholds of its own, so by default all that it keeps counts
            with blaming(apply):
                kept = calibrator.apply(found)
            result = evaluate(result.truth, kept, result.protocol, check_conventions=False)
            score = score or 0.0
        measured = calibration(result, min_score=score, **settings)
        document, drawn = of_calibration(measured), {"": measured}
    if plot:
        _draw({title: each for title, each in drawn.items() if each}, plot)
    if calibrator and save:
        calibrator.save(save)
    if calibrator and calibrated:
        kept = calibrator.apply(found)
        document.data["warnings"] += write_detections(kept, calibrated)
        note(f"Wrote {len(kept):,} of {len(found):,} detections to {calibrated}.")
    output.finish(document)


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("two outputs name the same file")
    for path in outputs:
        check_output(path, inputs)


def _draw(rows: dict[str, Calibration], path: Path) -> None:
    figure = new_figure(9, 4.5 * len(rows))
    grid = figure.subplots(len(rows), 2, squeeze=False)
    for (title, measured), pair in zip(rows.items(), grid, strict=True):
        for metric, ax in zip(measured.bins, pair, strict=True):
            plot_reliability(measured, metric, ax)
            ax.title.set_text(title + ax.get_title())
    save_figure(figure, path)
