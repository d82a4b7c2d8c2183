"""NMS and IoU."""

import numpy as np
import powerboxes
import torch
from pycocotools import mask
from torchvision import ops

import detkit
from detkit.benchmark.nms_race import read_candidates, run_heat
from detkit.benchmark.scenes import nms_scene
from harness import SHARED, has_real_data, report, row


def nms_row(work, images, threshold):
    heat = run_heat(work, images, threshold, seconds=0.5)
    assert not heat.absent, heat.absent
    times = {entry.library: entry.seconds for entry in heat.entries}
    report(work, times, [entry.library for entry in heat.entries if entry.differing])


def iou_row(count, dtype):
    a, b = (nms_scene(count, seed=seed).boxes.astype(dtype) for seed in (1, 2))
    tensors = torch.tensor(a), torch.tensor(b)
    sized = [detkit.convert_boxes(boxes.astype(float), "xyxy", "xywh") for boxes in (a, b)]
    crowds = np.zeros(count, np.uint8)
    peers = {
        "powerboxes": lambda: powerboxes.iou_distance(a, b),
        "powerboxes parallel": lambda: powerboxes.parallel_iou_distance(a, b),
        "torchvision": lambda: ops.box_iou(*tensors),
        "pycocotools": lambda: mask.iou(*sized, crowds),
    }

    def same(ours, theirs):  # powerboxes gives 1 - IoU, and is not charged for the subtraction
        return any(np.allclose(each, theirs, atol=1e-5) for each in (ours, 1 - ours))

    row(f"IoU, {count:,} x {count:,}, {dtype}", lambda: detkit.box_iou(a, b), peers, same)


def main():
    # Many scenes in turn: on one small scene, the processor learns every branch by heart.
    for count, scenes in [(100, 200), (1000, 20), (10_000, 2)]:
        images = [nms_scene(count, seed=seed) for seed in range(scenes)]
        nms_row(f"NMS, {count:,} boxes", images, 0.5)
    nms_row("NMS, 100 boxes, one scene repeated", [nms_scene(100)], 0.5)
    nms_row("NMS, 100,000 sparse boxes", [nms_scene(100_000, sparse=True)], 0.5)
    if has_real_data("NMS on real candidates"):
        for name in ("yolo11n_coco100", "yolov5n_coco13"):
            images = read_candidates(SHARED / f"tensors/nms_bench/{name}.npz")
            nms_row(f"NMS per class, real {name.split('_')[0]} candidates", images, 0.7)
    for dtype in ("float32", "float64"):
        for count in (100, 1000):
            iou_row(count, dtype)
