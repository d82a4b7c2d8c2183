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
    """Detections from a detector's raw outputs: by image, best score first.

    - `outputs`: one array or several, batch first. `head`: a `detkit.heads` object, or its name.
    - A box is a candidate under its best class, or with `multi_label` under every class, whose
      score is greater than `score_threshold`. `classes` then keeps only those listed.
    - `score_threshold` may be a list or a mapping with one for each class; None leaves a class out.
    - The best `max_candidates` of an image enter NMS, which runs within each class unless
      `class_agnostic`; the best `max_detections` leave it. None is no cap.
    - `resize`, one or one for each image, maps boxes back to the image, and clips them unless
      `clip` is False. Without it they are in input pixels, unclipped.
    - `image_ids` names the images; by default each has its index in the batch.
    - `quantization` is the (scale, zero point) of an integer output, or one for each output.
    - `method` is the kind of NMS: "greedy", "diou", "darknet", "soft-linear", or "soft-gaussian"
      with its `sigma`. Heads without NMS ignore it, and `iou_threshold`.
    - `class_map`, such as "coco80" or a mapping, renumbers the classes last of all. `class_names`
      names them. It, `classes` and `score_threshold` go by the model's own numbers.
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
    found = batch.detections(suppression, clip)
    if class_map is None and class_names is None:
        return found
    return batch.relabeled(found, class_map, class_names)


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
    """`postprocess` without NMS or caps: every candidate, by image, row and class."""
    selection = Selection.of(score_threshold, multi_label, classes)
    batch = Batch(outputs, head, selection, resize, quantization, image_ids)
    found = batch.detections(None, clip)
    if class_map is None and class_names is None:
        return found
    return batch.relabeled(found, class_map, class_names)
