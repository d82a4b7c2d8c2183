"""Refuse values that the named head cannot have produced, instead of decoding them to nonsense."""

from collections.abc import Collection

import numpy as np

from detkit._core.advice import by_interface, head_option, layout_option, normalized_option
from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError
from detkit._kernels.decoding import whole_labels
from detkit.geometry.boxes import LARGEST_FRACTION

PROBABILITY_RANGE = (-0.05, 1.05)  # quantization strays a few steps past 0 and 1
SMALLEST_PIXELS = 4.0  # no box is four times the input, and some pixel number always exceeds 4
LARGEST_OFFSET = 12.0  # in cells, or the log of a size in cells: more than any box needs
LARGEST_IN_CELLS = 64.0  # a size cannot exceed its grid, and such grids are far smaller
LARGEST = {"fractions": SMALLEST_PIXELS, "offsets": LARGEST_OFFSET, "cells": LARGEST_IN_CELLS}
WHOLE_GRID = 300  # rows: finished detections number up to this, and any grid has more
OVERHANG = 1.1  # boxes at the edge reach a little past the input
MOST_OUTSIDE = 0.25  # of the candidates: a model puts none there, and a scale of 2 puts most


def _either(options: Collection[str], **remedies: str) -> str:
    """A sentence of the remedies whose options the head has."""
    usable = [remedy for name, remedy in remedies.items() if name in options]
    where = by_interface("On this head, as in heads.named(name, ...)", "On this head")
    return f". {where}, set {'; or '.join(usable)}" if usable else ""


def check_scores(
    activation: str, least: float, greatest: float, image: int, options: Collection[str]
) -> None:
    if not least <= greatest:
        raise InputError(f"the scores of image {image} in the batch hold NaN; they must be finite")
    if activation == "identity":
        if least < PROBABILITY_RANGE[0] or greatest > PROBABILITY_RANGE[1]:
            raise InputError(
                f"the head expects probabilities, but the scores run from {least:.3g} to "
                f"{greatest:.3g}. Logits need a raw head such as 'yolov8-raw'; masks, keypoints "
                "or an angle need 'yolov8-seg', '-pose' or '-obb'; finished detections need "
                "'end2end'; and an integer output the right zero point"
                + _either(
                    options,
                    logits=f"{head_option('logits', True)} for logits",
                    new_coords=f"{head_option('new_coords', False)} for logits",
                    activation=f"{head_option('activation', 'sigmoid')} for logits",
                    channels_last=f"{layout_option(True)} or {layout_option(False)} for a "
                    "transposed output",
                )
            )
    elif activation != "unbounded" and least >= 0 and 0 < greatest <= 1:
        raise InputError(
            "the head expects logits, but every score lies between 0 and 1: they are already "
            "probabilities, as for an exported head such as 'yolov8'"
            + _either(
                options,
                logits=head_option("logits", False),
                new_coords=head_option("new_coords", True),
                activation=head_option("activation", "identity"),
            )
        )


def checked_labels(labels: Array, table: Array) -> Array:
    """Classes as int32, from (rows, 1). Quantized ones are whole only to within a step."""
    classes, odd = whole_labels(labels, float(abs(table[1] - table[0])) if len(table) else 0.0)
    if odd >= 0:
        raise InputError(
            f"the class column holds {labels[odd, 0]:.4g}, which is no class. Rows of six "
            "can also be 'yolov5' with one class, or 'yolov8' with two"
        )
    return classes


def is_unexpected(expects: str | None, least: float, largest: float) -> bool:
    """Whether to look at every row, given the range of the images' largest raw box numbers."""
    if expects == "pixels":
        return 0 < least <= LARGEST_OFFSET
    return expects is not None and largest > LARGEST[expects]


def reach_of(expects: str | None, input_shape: Shape | None) -> float:
    """The raw box number beyond which candidates may lie outside the input."""
    if input_shape is None or expects not in ("pixels", "fractions"):
        return np.inf
    return OVERHANG * (max(input_shape) if expects == "pixels" else 1)


def check_within(boxes: Array, input_shape: Shape) -> None:
    """For one image's candidates."""
    outside = np.count_nonzero((boxes[:, 0] > input_shape[1]) | (boxes[:, 1] > input_shape[0]))
    if outside > MOST_OUTSIDE * len(boxes):
        raise InputError(
            f"{outside} of {len(boxes)} boxes lie wholly outside the input of {input_shape}, and "
            f"reach {boxes.max():.0f}: they are at another scale. Give the output as the model "
            "made it, and check the input shape and any quantization scale"
        )


def check_boxes(
    expects: str | None,
    largest: float,
    negative_sides: int,
    row_count: int,
    options: Collection[str],
) -> None:
    if expects == "pixels" and 0 < largest <= LARGEST_FRACTION:
        raise InputError(
            f"the head expects pixels, but no box number exceeds {largest:.3g}: the boxes are "
            "normalized" + _either(options, normalized=normalized_option(True))
        )
    if (
        expects == "pixels"
        and largest <= LARGEST_OFFSET
        and row_count > WHOLE_GRID
        and negative_sides
    ):
        raise InputError(
            f"the head expects pixels, but no box number exceeds {largest:.3g}: the boxes are not "
            "decoded. Use the head 'yolox'"
        )
    if expects == "fractions" and SMALLEST_PIXELS < largest < np.inf:
        raise InputError(
            f"the head expects normalized boxes, but they reach {largest:.4g}: check the order of "
            "the outputs"
            + _either(options, normalized=f"{normalized_option(False)} if they are in pixels")
        )
    if expects == "offsets" and LARGEST_OFFSET < largest < np.inf:
        raise InputError(
            f"the head expects offsets from cells, but they reach {largest:.4g}: the boxes are "
            "already decoded. Use the head 'yolov5'; or for such a YOLOX 'yolov6', but keep "
            "YOLOX's recipe: the resize top-left, and BGR pixels at scale 1"
        )
    if expects == "cells" and LARGEST["cells"] < largest < np.inf:
        raise InputError(
            f"the head expects centers as fractions of their cell, but box numbers reach "
            f"{largest:.4g}, as if in pixels"
        )
    if (
        expects in ("pixels", "fractions") and negative_sides > row_count / 2
    ):  # a quarter of all sides
        raise InputError(
            "many boxes have a negative width or height. Finished rows with a center and a size "
            "need the head 'rt-detr-ultralytics'"
            + _either(options, box_format=head_option("box_format", "cxcywh"))
        )
