"""The labels that transformers' image processors make, and its detectors' raw outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detkit._core.arrays import Array, as_array, as_boxes, as_floats, sigmoid
from detkit._core.errors import InputError, blaming
from detkit.formats.in_memory.source import ImageDicts, ImageSource, are_dicts, optional_field
from detkit.geometry.boxes import LARGEST_FRACTION

SOFTMAX_MODELS = ("Detr", "TableTransformer", "Yolos")
SIGMOID_MODELS = {
    **dict.fromkeys(("ConditionalDetr", "DeformableDetr"), 100),
    **dict.fromkeys(("RTDetr", "RTDetrV2", "DFine")),
}
"""How many pairs of a query and a class its processor keeps; None for as many as the queries."""
MAYBE_PADDED = (
    "The labels' size has other proportions than their orig_size, so the images were stretched or "
    "padded. They were taken as stretched. If they were padded, the boxes and the metrics by size "
    "are off: give the whole batch, with its pixel_mask, as the ground truth."
)


def recognize_labels(source: Any) -> bool:
    labels = source.get("labels") if isinstance(source, Mapping) else source
    return are_dicts(labels, "class_labels")


def read_labels(source: Any) -> ImageDicts:
    """Boxes are fractions of the padded input, `size`. Only `pixel_mask` shows the padding."""
    is_whole_batch = isinstance(source, Mapping)
    labels = source["labels"] if is_whole_batch else source
    masks = source.get("pixel_mask") if is_whole_batch else None
    dicts, shapes, is_padded, is_reshaped = [], [], False, False
    for index, label in enumerate(labels):
        with blaming(f"image {index} of the batch"):
            original = _size(label, "orig_size")
            resized = padded = _size(label, "size") if "size" in label else original
            if masks is not None:  # the padding is below and to the right
                edges = masks[index][:, 0], masks[index][0]
                resized = np.array([as_array(each, "pixel_mask").sum() for each in edges], float)
                # A collate function may have padded further, without a change to the labels.
                resized = np.minimum(resized, padded)
            dicts.append(_in_pixels(label, padded, original / resized))
        shapes.append(original)
        is_padded |= bool((resized != padded).any())
        # Each side is rounded to a whole pixel.
        is_reshaped |= bool(np.ptp(padded / original) > (1 / original).sum())
    return ImageDicts(
        dicts,
        "cxcywh",
        shapes=np.array(shapes, np.int64),
        is_padded=is_padded,
        warnings=(MAYBE_PADDED,) if is_reshaped and not is_whole_batch else (),
    )


def _size(label: Mapping[str, Any], key: str) -> Array:
    size = as_floats(label.get(key, ()), key)
    if size.shape != (2,) or not (size >= 1).all():
        raise InputError(
            f"its {key} must be (height, width); got {size.tolist()}. Give the labels as the image "
            "processor made them: those that Trainer passes to compute_metrics are joined or cut"
        )
    return size.astype(float)


def _in_pixels(label: Mapping[str, Any], padded: Array, scale: Array) -> dict[str, Any]:
    """`scale` takes the input's (height, width) to the original image's."""
    if not {"boxes", "class_labels"} <= label.keys():
        raise InputError("it needs boxes and class_labels")
    boxes = as_boxes(label["boxes"])
    if boxes.max(initial=0) > LARGEST_FRACTION:
        raise InputError("its boxes are not fractions: process it with do_convert_annotations=True")
    columns = {
        key: label[key]
        for key in label
        if key == "image_id" or optional_field(key) in ("iscrowd", "ignore")
    }
    if "area" in label:
        columns["area"] = as_floats(label["area"], "area") * scale.prod()
    boxes = boxes * np.tile((padded * scale)[::-1], 2)
    return columns | {"boxes": boxes, "labels": label["class_labels"]}


def recognize_outputs(source: Any) -> bool:
    return hasattr(source, "logits") and hasattr(source, "pred_boxes")


def read_outputs(outputs: Any) -> ImageDicts:
    """As the model's own processor scores them, with no threshold."""
    model = type(outputs).__name__.removesuffix("ObjectDetectionOutput")
    if model not in SOFTMAX_MODELS and model not in SIGMOID_MODELS:
        raise InputError(
            f"a {type(outputs).__name__} does not say how its logits become scores: give what "
            "the processor's post_process_object_detection makes of it, with threshold=0"
        )
    logits = as_floats(outputs.logits, "logits").astype(float)  # float32 would tie close scores
    dicts = []
    for own, boxes in zip(logits, as_floats(outputs.pred_boxes, "pred_boxes"), strict=True):
        if model in SOFTMAX_MODELS:
            queries, labels = np.arange(len(own)), own[:, :-1].argmax(axis=1)  # the last is "none"
            shares = np.exp(own - own.max(axis=1, keepdims=True))
            scores = shares[queries, labels] / shares.sum(axis=1)
        else:
            count = min(SIGMOID_MODELS[model] or len(own), own.size)
            best = np.sort(np.argpartition(own.ravel(), -count)[-count:])
            queries, labels = np.divmod(best, own.shape[1])
            scores = sigmoid(own[queries, labels])
        dicts.append({"boxes": boxes[queries], "scores": scores, "labels": labels})
    return ImageDicts(dicts, "cxcywh", is_normalized=True)


LABELS = ImageSource("transformers' labels", recognize_labels, read_labels)
OUTPUTS = ImageSource("transformers' outputs", recognize_outputs, read_outputs)
