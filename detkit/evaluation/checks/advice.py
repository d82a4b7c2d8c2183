"""Put a diagnosis into words: its cause, and the options that put it right."""

from typing import Any

from detkit._core.advice import by_interface
from detkit._core.errors import option
from detkit.evaluation.checks import box_readings, class_readings
from detkit.evaluation.checks.box_readings import Reading
from detkit.evaluation.checks.sample import Sample
from detkit.geometry.coordinates import FRACTIONS, parse_undo


def advice(
    sample: Sample, boxes: box_readings.Finding | None, classes: class_readings.Finding | None
) -> str:
    sentences, causes, options = [], list[str](), dict[str, Any]()
    stated = sample.found.origin.options
    if boxes:
        causes, options = _box_advice(boxes.present, boxes.better)
        on_objects = f"{int((boxes.partners >= 0).sum())} of {len(boxes.partners)}"
        evidence = f"that way {on_objects} confident detections sit on an object"
    if boxes and boxes.is_truth:
        sentences.append(
            f"the ground truth seems to {' and '.join(causes)}: {evidence}. Read it with "
            f"{spelled(options, is_truth=True)}."
        )
        causes, options, boxes = [], {}, None
    if classes:
        causes.append(classes.cause)
        outdated = {"class_map": None, "class_offset": None} if classes.options else {}
        options |= {key: None for key in outdated if stated.get(key) is not None} | classes.options
    if causes:
        subject = "The" if sentences else "the"
        sentences.append(
            f"{subject} detections seem to {' and '.join(causes)}"
            + (f": {evidence}." if boxes else ".")
        )
        if any(value is not None for value in options.values()):
            sentences.append(f"Read them with {spelled(options)}.")
        if dropped := [key for key, value in options.items() if value is None]:
            sentences.append(
                f"Leave out {' and '.join(option(key).rstrip('=') for key in dropped)}."
            )
    if classes and not classes.options:
        sentences.append(
            f"List the model's classes, in its own order, in "
            f"{option('names', flag='detection-names')}, or give each one's class in the ground "
            f"truth in {option('class_map')}."
        )
    return " ".join([*sentences, way_out()])


def _box_advice(present: Reading, better: Reading) -> tuple[list[str], dict[str, Any]]:
    """The causes, and the options to give; None for one that is to be left out."""
    causes, options = [], dict[str, Any]()
    if better.undo != present.undo:
        if present.undo:
            options["normalized" if present.undo == FRACTIONS else "undo"] = None
        if better.undo == FRACTIONS:
            causes.append("be normalized to fractions of the image")
        elif better.undo:
            size = better.undo.partition(":")[2]
            causes.append(f"be {parse_undo(better.undo)[0].cause.format(size)}")
        else:
            causes.append("be in the image's pixels already")
    if better.undo:
        options["undo"] = better.undo
    if better.box_format != present.box_format:
        causes.append(f"have boxes in {better.box_format}, not {present.box_format}")
        options["box_format"] = better.box_format
    if better.swap_axes != present.swap_axes:
        causes.append("have x and y swapped, as in yxyx" if better.swap_axes else "have x first")
        options["swap_axes"] = better.swap_axes or None
    return causes, options


def spelled(options: dict[str, Any], is_truth: bool = False) -> str:
    words = []
    for key, value in options.items():
        if (key, value) == ("undo", FRACTIONS) and not is_truth:
            key, value = "normalized", True
        if value is not None:
            flag = f"truth-{key.replace('_', '-')}" if is_truth else None
            words.append(option(key, value, flag=flag))
    return by_interface(", ", " ").join(words)


def way_out() -> str:
    return f"To score them as they are, use {option('check_conventions', False)}"
