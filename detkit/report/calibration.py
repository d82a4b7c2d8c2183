"""Calibration, and a fitted calibrator, as documents."""

from typing import Any

import msgspec

from detkit._core.errors import counted
from detkit.analysis.calibration import Calibration
from detkit.analysis.calibrator_fit import CalibratorFit
from detkit.report.documents import Document, Sheet, records_of


def _meanings(measured: Calibration) -> dict[str, str]:
    return {
        "D-ECE": f"score against precision at IoU >= {measured.iou_threshold:g}, classes pooled",
        "LaECE": f"score against IoU, matched at IoU >= {measured.localization_iou:g}, by class",
        "LaACE": "the same for each detection, without bins",
        "LRP": "the detector's own error at this score threshold",
    }


def _title(measured: Calibration) -> str:
    quirks = " The reference code's quirks are kept." if measured.official else ""
    return f"Calibration of {measured.scope}. Lower is better.{quirks}"


def of_calibration(measured: Calibration) -> Document:
    records: list[dict[str, Any]] = [
        {"id": key, "name": measured.class_names[key], **own}
        for key, own in measured.per_class.items()
    ]
    bins = {name: records_of(columns) for name, columns in measured.bins.items()}
    metrics = [[name, about, measured.metrics[name]] for name, about in _meanings(measured).items()]
    reliability = [
        [f"{low:.1f} to {high:.1f}", *rest]
        for low, high, *rest in map(dict.values, bins["D-ECE"])
        if rest[0]
    ]
    classes = [list(each.values())[1:] for each in records if each["detections"]]
    hidden = len(records) - len(classes)
    footnote = f"Not shown: {counted(hidden, 'class')} without detections." if hidden else ""
    blocks: list[str | Sheet] = [
        Sheet(["metric", "compares", "error"], metrics, _title(measured), left=2),
        Sheet(["scores", "detections", "mean score", "precision"], reliability),
        Sheet(["class", "min score", "detections", *measured.metrics], classes, footnote=footnote),
    ]
    data = {
        "metrics": measured.metrics,
        "min_score": measured.min_score,
        "iou_threshold": measured.iou_threshold,
        "localization_iou": measured.localization_iou,
        "official": measured.official,
        "bins": bins,
        "classes": records,
        "warnings": measured.warnings,
    }
    return Document(blocks, records, data)


def of_fit(fit: CalibratorFit) -> Document:
    parameters, before, after = fit.calibrator.parameters, fit.before, fit.after
    steps = [(each.id, each.name, each) for each in parameters.classes]
    records = [
        {
            "id": key,
            "name": name,
            "min_score_before": own.min_score_before,
            "min_score_after": own.min_score_after,
        }
        for key, name, own in [*steps, ("*", "(others)" if steps else "(all)", parameters.pooled)]
    ]
    images = counted(len(fit.fitted_images), "image")
    blocks: list[str | Sheet] = [f"Fitted on {images}: {fit.description}."]
    if before and after:
        rows: list[list[object]] = [
            [name, about, before.metrics[name], after.metrics[name]]
            for name, about in _meanings(before).items()
        ]
        counts = (sum(own["detections"] for own in x.per_class.values()) for x in (before, after))
        rows.append(["detections", "", *counts])
        title = f"Judged on {counted(len(fit.held_out_images), 'other image')}. {_title(before)}"
        blocks.append(Sheet(["metric", "compares", "before", "after"], rows, title, left=2))
    cuts = [list(each.values())[1:] for each in records]
    title = "The calibrator drops scores below these, before and after it maps them."
    blocks.append(Sheet(["class", "before", "after"], cuts, title))
    data = {
        "calibrator": msgspec.to_builtins(parameters),
        "fitted_images": len(fit.fitted_images),
        "held_out_images": len(fit.held_out_images),
        "before": before and of_calibration(before).data,
        "after": after and of_calibration(after).data,
        "warnings": fit.warnings,
    }
    return Document(blocks, records, data)
