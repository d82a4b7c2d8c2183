"""NMS and IoU."""

from functools import partial

import hotcoco
import numpy as np
import powerboxes
import torch
from pycocotools import mask
from torchvision import ops

import detkit
from detkit.benchmark.nms_race import read_candidates
from detkit.benchmark.peers import ADAPTERS
from detkit.benchmark.scenes import Candidates, nms_scene
from harness import SEED, SHARED, Race, Row


def race_of(images, threshold=0.5):
    def rival(adapter):
        calls = [adapter(image, threshold) for image in images]
        return lambda: [call() for call in calls]

    def same(ours, theirs):
        return all(
            set(a.tolist()) == set(np.asarray(b).tolist())
            for a, b in zip(ours, theirs, strict=True)
        )

    rivals = {name: rival(adapter) for name, adapter in ADAPTERS.items() if "baseline" not in name}
    return Race(rivals.pop("detkit"), rivals, same, len(images))


def scenes(count, change=None, **options):
    """Many in turn: on one small scene, the processor learns every branch by heart."""
    images = [
        nms_scene(count, seed=SEED + index, **options) for index in range(max(20_000 // count, 1))
    ]
    return race_of(
        [Candidates(change(each.boxes), *each[1:]) for each in images] if change else images
    )


def identical(boxes):
    return np.tile(boxes[:1], (len(boxes), 1))


def apart(boxes):
    corners = np.column_stack(np.divmod(np.arange(len(boxes)), int(len(boxes) ** 0.5))) * 20
    return np.hstack([corners, corners + 15]).astype(np.float32)


def one_huge(boxes):
    return np.vstack([np.float32([0, 0, boxes.max(), boxes.max()]), boxes[1:]])


def two_sizes(boxes):
    """Scattered, 85% of 2 pixels and 15% of 100."""
    rng = np.random.default_rng(SEED)
    corners = rng.uniform(0, 30 * len(boxes) ** 0.5, (len(boxes), 2))
    sides = np.where(rng.random((len(boxes), 1)) < 0.15, 100, 2)
    return np.hstack([corners, corners + sides]).astype(np.float32)


def two_sizes_against_one(count):
    """Most peers would take minutes."""
    boxes, scores, _ = nms_scene(count, sparse=True, seed=SEED)
    mixed = two_sizes(boxes)
    return Race(lambda: detkit.nms(mixed, scores), {"sparse": lambda: detkit.nms(boxes, scores)})


def real(name, _):
    return race_of(read_candidates(SHARED / f"tensors/nms_bench/{name}.npz"), 0.7)


def given_as(convert, count):
    """Each side pays for turning the input into what it needs."""
    boxes, scores, _ = nms_scene(count, seed=SEED)
    boxes, scores = convert(boxes), convert(scores)

    def theirs(name):
        plain = (np.ascontiguousarray(each, np.float32) for each in (boxes, scores))
        return ADAPTERS[name](Candidates(*plain, None), 0.5)()

    peers = {name: partial(theirs, name) for name in ("onnxruntime", "powerboxes", "lsnms")}
    peers["torchvision"] = lambda: ops.nms(
        *(torch.as_tensor(each, dtype=torch.float32) for each in (boxes, scores)), 0.5
    )
    return Race(
        lambda: detkit.nms(boxes, scores), peers, lambda a, b: set(a.tolist()) == set(b.tolist())
    )


FORMS = {
    "float64": lambda array: array.astype(np.float64),
    "float16": lambda array: array.astype(np.float16),
    "lists": np.ndarray.tolist,
    "strided views": lambda array: array.repeat(2, axis=0)[::2],
    "torch tensors": torch.tensor,
}


def iou(dtype, count):
    a, b = (nms_scene(count, seed=SEED + index).boxes.astype(dtype) for index in (1, 2))
    tensors, crowds = (torch.tensor(a), torch.tensor(b)), np.zeros(count, np.uint8)
    sized = [detkit.convert_boxes(boxes.astype(float), "xyxy", "xywh") for boxes in (a, b)]
    peers = {
        "powerboxes": lambda: powerboxes.iou_distance(a, b),
        "powerboxes parallel": lambda: powerboxes.parallel_iou_distance(a, b),
        "torchvision": lambda: ops.box_iou(*tensors),
        "pycocotools": lambda: mask.iou(*sized, crowds),
        "hotcoco": lambda: hotcoco.mask.iou(*sized, crowds),
    }

    def same(ours, theirs):  # powerboxes gives 1 - IoU, and is not charged for the subtraction
        return any(np.allclose(each, theirs, atol=1e-5) for each in (ours, 1 - ours))

    return Race(lambda: detkit.box_iou(a, b), peers, same)


def conversion(count):
    boxes = nms_scene(count, seed=SEED).boxes
    tensor = torch.tensor(boxes)
    peers = {
        "powerboxes": lambda: powerboxes.box_convert(boxes, "xyxy", "cxcywh"),
        "torchvision": lambda: ops.box_convert(tensor, "xyxy", "cxcywh"),
    }
    return Race(lambda: detkit.convert_boxes(boxes, "xyxy", "cxcywh"), peers, np.allclose)


SIZES = 100, 10_000
ROWS = [
    Row("`nms`", scenes, (100, 1000, 10_000), "boxes"),
    Row("`nms`, sparse", partial(scenes, sparse=True), (1000, 100_000), "boxes"),
    Row(
        "`nms`, one scene repeated",
        lambda count: race_of([nms_scene(count, seed=SEED)] * 50),
        (100,),
        "boxes",
    ),
    Row(
        "`nms` per class, real YOLO11n candidates",
        partial(real, "yolo11n_coco100"),
        (100,),
        "images",
        True,
    ),
    Row(
        "`nms` per class, real YOLOv5n candidates",
        partial(real, "yolov5n_coco13"),
        (13,),
        "images",
        True,
    ),
    Row("`nms`, 1,203 classes", partial(scenes, classes=1203), SIZES, "boxes"),
    Row("`nms`, all identical", partial(scenes, change=identical), SIZES, "boxes"),
    Row("`nms`, none overlapping", partial(scenes, change=apart), SIZES, "boxes"),
    Row("`nms`, one huge box", partial(scenes, change=one_huge, sparse=True), SIZES, "boxes"),
    Row("`nms`, two sizes", partial(scenes, change=two_sizes), SIZES, "boxes"),
    Row("`nms`, two sizes, many", two_sizes_against_one, (20_000, 200_000), "boxes"),
    *(
        Row(f"`nms` of {name}", partial(given_as, form), (1000, 10_000), "boxes")
        for name, form in FORMS.items()
    ),
    Row("`box_iou`", partial(iou, "float32"), (100, 1000), "squared"),
    Row("`box_iou` of float64", partial(iou, "float64"), (100, 1000), "squared"),
    Row("`convert_boxes`", conversion, (100, 100_000), "boxes"),
]
