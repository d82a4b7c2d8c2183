"""From raw outputs to detections."""

from collections.abc import Sequence

from detkit._core.arrays import ArrayLike, as_cap, as_fraction
from detkit._core.errors import check_choice
from detkit.heads import Head
from detkit.postprocessing.batch import Batch
from detkit.postprocessing.decoding.selection import ScoreThreshold, Selection
from detkit.postprocessing.resize import Resize
from detkit.postprocessing.suppression import METHODS, Suppression
from detkit.tables import Detections
from detkit.tables.class_maps import ClassMap
from detkit.tables.ids import ClassNames

DEFAULT_IOU = 0.45


def postprocess(
    outputs: ArrayLike,
    head: Head | str,
    *,
    score_threshold: ScoreThreshold = 0.25,
    iou_threshold: float = DEFAULT_IOU,
    multi_label: bool = False,
    class_agnostic: bool = False,
    classes: ArrayLike | None = None,
    max_candidates: int | None = None,
    max_detections: int | None = 300,
    resize: Resize | Sequence[Resize] | None = None,
    clip: bool = True,
    image_ids: ArrayLike | None = None,
    quantization: ArrayLike | None = None,
    method: str = "greedy",
    sigma: float = 0.5,
    class_map: ClassMap | None = None,
    class_names: ClassNames | None = None,
) -> Detections:
    """Turn a detector's raw outputs into detections: decode, filter, run NMS and map back.

    Args:
        outputs: The model's raw outputs: one array or several, batch first.
        head: How to read the outputs: a `detkit.heads` object, or its name.
        score_threshold: A candidate's score must be greater. One number, or a list or a mapping
            with one for each of the model's classes, where None leaves a class out.
        iou_threshold: NMS drops a box whose IoU with a kept box is greater. Heads without NMS
            ignore it.
        multi_label: Make a box a candidate under every class that passes, and not only under its
            best.
        class_agnostic: Let boxes of different classes suppress each other.
        classes: Keep only the candidates of these classes, by the model's own numbers.
        max_candidates: The most candidates of an image that enter NMS, best first. None is no cap.
        max_detections: The most detections to keep for an image. None is no cap.
        resize: How the image became the input: one `Resize`, or one for each image. It maps the
            boxes back to the image. Without it they are in input pixels, unclipped.
        clip: With `resize`, clip the boxes to the image.
        image_ids: An id for each image. By default its index in the batch.
        quantization: The (scale, zero point) of an integer output, or one for each output.
        method: The kind of NMS: "greedy", "diou", "darknet", "soft-linear" or "soft-gaussian".
            Heads without NMS ignore it.
        sigma: For "soft-gaussian": a smaller one lowers scores more.
        class_map: Renumbers the classes, last of all: "coco80", a list or a mapping.
        class_names: The names of the classes: a list from class 0, or a mapping from class to name.
            They go by the model's own numbers.

    Returns:
        The detections, by image and then best score first.

    Raises:
        InputError: If the outputs do not fit the head, or an option is wrong.
    """
    selection = Selection.of(score_threshold, multi_label, classes)
    if method != "greedy":
        check_choice("method", method, METHODS)
    suppression = Suppression(
        method,
        as_fraction(iou_threshold, "iou_threshold"),
        sigma,
        selection.score_threshold,
        class_agnostic,
        as_cap(max_candidates, "max_candidates"),
        as_cap(max_detections, "max_detections"),
    )
    batch = Batch(outputs, head, selection, resize, quantization, image_ids)
    return batch.relabeled(batch.detections(suppression, clip), class_map, class_names)


def decode(
    outputs: ArrayLike,
    head: Head | str,
    *,
    score_threshold: ScoreThreshold = 0.25,
    multi_label: bool = False,
    classes: ArrayLike | None = None,
    resize: Resize | Sequence[Resize] | None = None,
    clip: bool = True,
    image_ids: ArrayLike | None = None,
    quantization: ArrayLike | None = None,
    class_map: ClassMap | None = None,
    class_names: ClassNames | None = None,
) -> Detections:
    """Decode a detector's raw outputs: `postprocess` without NMS or caps.

    Args:
        outputs: The model's raw outputs: one array or several, batch first.
        head: How to read the outputs: a `detkit.heads` object, or its name.
        score_threshold: A candidate's score must be greater. One number, or a list or a mapping
            with one for each of the model's classes, where None leaves a class out.
        multi_label: Make a box a candidate under every class that passes, and not only under its
            best.
        classes: Keep only the candidates of these classes, by the model's own numbers.
        resize: How the image became the input: one `Resize`, or one for each image. It maps the
            boxes back to the image. Without it they are in input pixels, unclipped.
        clip: With `resize`, clip the boxes to the image.
        image_ids: An id for each image. By default its index in the batch.
        quantization: The (scale, zero point) of an integer output, or one for each output.
        class_map: Renumbers the classes, last of all: "coco80", a list or a mapping.
        class_names: The names of the classes: a list from class 0, or a mapping from class to name.
            They go by the model's own numbers.

    Returns:
        Every candidate, by image, row and class.

    Raises:
        InputError: If the outputs do not fit the head, or an option is wrong.
    """
    selection = Selection.of(score_threshold, multi_label, classes)
    batch = Batch(outputs, head, selection, resize, quantization, image_ids)
    return batch.relabeled(batch.detections(None, clip), class_map, class_names)
