"""`detkit eval-semantic`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from detkit import plots
from detkit._core.errors import InputError, counted
from detkit._core.text import table
from detkit.classification.folders import LabelMapResult, evaluate_label_maps
from detkit.classification.matrix import MAX_CLASSES
from detkit.cli import gates
from detkit.cli.console import Json, finish, track
from detkit.cli.options import Argument, Option
from detkit.formats.label_maps.color_tables import as_color_table
from detkit.formats.label_maps.images import files_by_stem
from detkit.formats.sidecars.names import read_class_names
from detkit.plots.figures import check_plot, new_figure, save_figure

VOC_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)
BY_CLASS = {
    "iou": "IoU",
    "dice": "Dice",
    "precision": "precision",
    "recall": "recall",
    "support": "pixels",
}
OVERALL = {
    "mean_iou": "mean IoU",
    "accuracy": "pixel accuracy",
    "frequency_weighted_iou": "weighted IoU",
    "mean_dice": "mean Dice",
}


def run(
    truth: Annotated[Path, Argument(help="A folder of label maps.")],
    predicted: Annotated[Path, Argument(help="A folder of label maps with the same stems.")],
    num_classes: Annotated[
        int | None,
        Option(min=1, max=MAX_CLASSES, help="The number of classes. By default, as many as occur."),
    ] = None,
    ignore_index: Annotated[
        str, Option(help="The label to ignore, or none. auto is 255, unless the masks are 0/255.")
    ] = "auto",
    names: Annotated[
        str | None, Option(help="A file with a class name on each line, or voc.")
    ] = None,
    colors: Annotated[
        Path | None, Option(help="For color masks: a table of name, r, g, b.")
    ] = None,
    truth_suffix: Annotated[
        str, Option(help="An ending of the truth's stems, such as _mask.")
    ] = "",
    predicted_suffix: Annotated[
        str, Option(help="An ending of the predictions' stems, such as _pred.")
    ] = "",
    threshold: Annotated[
        float | None,
        Option(
            min=0, max=1, help="For one channel of probabilities or grays: class 1 is above it."
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the IoUs and the confusion to this file.")
    ] = None,
    fail_under: gates.FailUnder = None,
    as_json: Json = False,
) -> None:
    """
    \b
    Examples:
      detkit eval-semantic SegmentationClass/ predictions/ --names voc
      detkit eval-semantic masks/ predictions/ --colors class_dict.csv --plot iou.png
    """
    demands = gates.parse(fail_under)
    if plot:
        inputs = [Path(each) for each in (names, colors) if each]
        for folder, suffix in ((truth, truth_suffix), (predicted, predicted_suffix)):
            inputs += [folder / name for name in files_by_stem(folder, suffix).values()]
        check_plot(plot, inputs)
        if plot.resolve().parent in (truth.resolve(), predicted.resolve()):
            raise InputError(f"{plot}: write the plot outside the folders of label maps")
    color_table = as_color_table(colors)
    listed = _names(names) or (color_table.names if color_table else None)
    result = evaluate_label_maps(
        truth,
        predicted,
        num_classes=num_classes or (len(listed) if listed else None),
        ignore_index=_ignored(ignore_index.lower()),
        colors=color_table,
        suffixes=(truth_suffix, predicted_suffix),
        threshold=threshold,
        progress=partial(track, description="Scoring batches of files"),
    )
    if plot:
        figure = new_figure(13, 7)
        left, right = figure.subplots(1, 2, width_ratios=(2, 3))
        plots.plot_class_iou(result.matrix, listed, left)
        plots.plot_confusion(result.matrix, listed, right)
        save_figure(figure, plot)
    data = _as_data(result, listed)
    finish(data, _as_text(data), as_json, gates.failures(demands, data))


def _names(given: str | None) -> list[str] | None:
    if given is None:
        return None
    return VOC_NAMES.split() if given.lower() == "voc" else list(read_class_names(given).values())


def _ignored(text: str) -> int | str | None:
    if text not in ("auto", "none") and not text.isdecimal():
        raise InputError(f"--ignore-index must be a label from 0, none or auto; got {text!r}")
    return int(text) if text.isdecimal() else None if text == "none" else text


def _as_data(result: LabelMapResult, names: list[str] | None) -> dict[str, Any]:
    matrix = result.matrix
    columns = {"id": matrix.classes.tolist(), "name": plots.class_labels(matrix, names)}
    columns |= {measure: getattr(matrix, measure).tolist() for measure in BY_CLASS}
    return {
        "images": result.images,
        "pixels": matrix.total,
        "binary": result.is_binary,
        "ignore_index": matrix.ignore_index,
        "threshold": result.threshold,
        "metrics": {measure: getattr(matrix, measure) for measure in OVERALL},
        "classes": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        "worst_images": [{"name": stem, "mean_iou": score} for score, stem in result.worst],
        "warnings": result.warnings,
    }


def _as_text(data: dict[str, Any]) -> str:
    reading = (
        "255 is the object, class 1" if data["binary"] else f"ignored label: {data['ignore_index']}"
    )
    if data["threshold"] is not None:
        reading += f"; probabilities above {data['threshold']:g} are class 1"
    rows = [
        [each["name"], *map(each.get, BY_CLASS)] for each in data["classes"] if each["iou"] >= 0
    ]
    absent = len(data["classes"]) - len(rows)
    sections = [
        f"{counted(data['images'], 'image')}, {counted(data['pixels'], 'pixel')}; {reading}",
        table(list(OVERALL.values()), [list(data["metrics"].values())], left=0),
        table(["class", *BY_CLASS.values()], rows)
        + (
            f"\nLeft out of the means: {counted(absent, 'class')} on neither side."
            if absent
            else ""
        ),
        table(
            ["worst images", "mean IoU"], [list(each.values()) for each in data["worst_images"][:5]]
        ),
    ]
    return "\n\n".join(sections)
