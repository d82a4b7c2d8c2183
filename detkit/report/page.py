"""One self-contained HTML page about a result."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from detkit import plots
from detkit._core.arrays import ArrayLike
from detkit._core.errors import InputError, a_few, blaming
from detkit._core.files import PathLike, atomic_write, check_output
from detkit._core.text import cell, printable
from detkit.analysis.bootstrap import confidence_interval
from detkit.evaluation.operating_points import OperatingPoint, ScoreThresholds
from detkit.evaluation.result import Result, state_of
from detkit.formats.sidecars.photos import find_photos, images_in, read_photo
from detkit.report.diagnosis import Diagnosis, image_names
from detkit.report.documents import as_html
from detkit.report.evaluation import COUNT_HEADINGS, Slices, of_result, slices_sheet
from detkit.report.html import check_report_name
from detkit.report.pictures import OUTCOME_COLORS, draw_errors
from detkit.tables.ids import Id

Photos = PathLike | Mapping[Any, ArrayLike]
"""A folder of the images, or their pixels by image id."""
SLIDER_STEPS = 100
WORST_IMAGES = 12
PHOTO_SIDE = 800


def write_report(
    result: Result,
    path: PathLike,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds = 0.25,
    *,
    photos: Photos | None = None,
    slices: Slices | None = None,
    title: str = "Detection report",
) -> None:
    """Write a page that needs no network: a verdict, the classes, a score slider, plots and errors.

    With `photos`, a folder or a mapping from image id to pixels, the worst images are drawn, and
    copied into the page. `slices` maps names to image ids, for a table of their metrics. The
    two thresholds are as in `Result.counts`.
    """
    check_report_name(Path(path))
    check_output(Path(path), result.inputs)
    document = of_result(
        result, iou_threshold, score_threshold, slices, confidence_interval(result)
    )
    write_page(result, document.data, path, photos, title)


def write_page(
    result: Result, data: dict[str, Any], path: PathLike, photos: Photos | None, title: str
) -> None:
    """`data` is that of the result's document, with its interval."""
    from jinja2 import Environment, StrictUndefined

    iou, score = data["iou_threshold"], data["score_threshold"]
    diagnosis = Diagnosis.of(result, iou, score, WORST_IMAGES)
    if photos is not None and not isinstance(photos, Mapping):
        check_output(Path(path), images_in(Path(photos)))
    pictures, notes = _pictures(diagnosis, photos, iou, score)
    costs = diagnosis.errors.costs
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = cell
    page = environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(
        title=printable(title),
        data=data,
        score=format(score),
        warnings=[*data["warnings"], *notes],
        interval=data["interval"],
        costliest=max(diagnosis.errors.counts, key=costs.__getitem__),
        costs=costs,
        weakest=sorted(
            (each for each in data["classes"] if each["AP"] >= 0), key=lambda each: each["AP"]
        )[:3],
        metrics=[name for name in ("AP", "AP50", "AP75") if name in result.metrics],
        headings=dict(zip(data["counts"], COUNT_HEADINGS, strict=True)),
        slider=_slider(result, iou),
        plots=_plots(diagnosis, iou),
        errors=as_html(diagnosis.document().blocks),
        slices=as_html([slices_sheet(data)]) if "slices" in data else "",
        pictures=pictures,
        colors=OUTCOME_COLORS,
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _slider(result: Result, iou: float) -> dict[str, Any]:
    """The counts at every stop, so that the page only looks them up."""
    scores = state_of(result).matches.ranking.scores
    low, high = math.floor(scores.min(initial=0)), math.ceil(scores.max(initial=1))
    # In integers up to the one division, since the span itself may be too large for a float.
    stops = [
        (low * SLIDER_STEPS + (high - low) * step) / SLIDER_STEPS
        for step in range(SLIDER_STEPS + 1)
    ]
    counts = np.array([OperatingPoint.of(state_of(result), iou, stop).by_class() for stop in stops])
    return {
        "stops": stops,
        "step": (high - low) / SLIDER_STEPS,
        "objects": state_of(result).matches.object_counts[0].tolist(),
        "tp": counts[..., 0].tolist(),
        "fp": counts[..., 1].tolist(),
    }


def _data_url(kind: str, save: Callable[[io.BytesIO], object]) -> str:
    save(file := io.BytesIO())
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _plots(diagnosis: Diagnosis, iou: float) -> dict[str, str]:
    from matplotlib import rc_context

    result = diagnosis.result
    drawn: dict[str, Any] = {
        "Precision against recall": plots.plot_precision_recall(result, iou),
        "F1 against the score threshold": plots.plot_f1(result, iou),
        "AP by class": plots.plot_class_ap(result),
        "Confusion": plots.plot_detection_confusion(diagnosis.confusion),
        "What each error costs": plots.plot_errors(diagnosis.errors),
    }
    # Text stays text, so that the browser's fonts draw the scripts that Matplotlib's own lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "detkit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        return {
            title: _data_url(
                "svg+xml", partial(ax.figure.savefig, format="svg", metadata={"Date": None})
            )
            for title, ax in drawn.items()
        }


def _pictures(
    diagnosis: Diagnosis, photos: Photos | None, iou: float, score: ScoreThresholds
) -> tuple[list[dict[str, Any]], list[str]]:
    """The worst images, and a warning if some have no photo."""
    from PIL import Image

    if photos is None:
        return [], []
    result, ids = diagnosis.result, list(diagnosis.worst)
    names: dict[Id, str] = dict(zip(ids, image_names(result, ids), strict=True))
    sources = photos if isinstance(photos, Mapping) else find_photos(Path(photos), names)
    pictures = []
    for key in (key for key in ids if key in sources):
        with blaming(names[key]):
            source = sources[key]
            pixels = read_photo(source) if isinstance(source, Path) else source
            picture = Image.fromarray(draw_errors(pixels, result, key, iou, score))
        picture.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
        url = _data_url("jpeg", partial(picture.save, format="JPEG", quality=80))
        pictures.append({"name": names[key], "counts": diagnosis.worst[key], "url": url})
    lacking = [name for key, name in names.items() if key not in sources]
    if lacking and not pictures:
        raise InputError(f"the photos include none of the worst images: {a_few(lacking, 3)}")
    return pictures, [f"There is no photo of {a_few(lacking)}."] if lacking else []
