"""`postprocess` on real tensors."""

import cv2
import numpy as np
import torch
import torchvision  # noqa: F401 - Ultralytics uses its faster NMS only once it is imported
from ultralytics.utils.nms import non_max_suppression

import detkit
from harness import SHARED, has_real_data, row

DEPLOY, VAL = (0.25, 0.45, False), (0.001, 0.7, True)


def load(model, photo):
    with np.load(SHARED / "tensors" / model / f"{photo}.npz") as arrays:
        return dict(arrays)


def numpy_and_opencv(output, threshold, iou, multi_label):
    """As a careful user would write it: one pass over the scores, then the survivors alone."""
    results = []
    for image in output:
        cells = np.flatnonzero(image[4:].max(axis=0) > threshold)
        rows = image[:, cells].T
        if multi_label:
            picked, classes = np.nonzero(rows[:, 4:] > threshold)
        else:
            picked, classes = np.arange(len(rows)), rows[:, 4:].argmax(axis=1)
        boxes, scores = rows[picked, :4], rows[picked, classes + 4]
        boxes[:, :2] -= boxes[:, 2:] / 2
        keep = cv2.dnn.NMSBoxesBatched(boxes, scores, classes, threshold, iou)[:300]
        boxes = boxes[keep]
        boxes[:, 2:] += boxes[:, :2]
        results.append(np.column_stack([boxes, scores[keep], classes[keep]]))
    return results


def same_rows(found, images):
    theirs = np.concatenate(images)
    return len(found) == len(theirs) and np.allclose(found.xyxy, theirs[:, :4], atol=0.02)


def yolov8_row(work, output, settings):
    threshold, iou, multi_label = settings
    # Ultralytics overwrites the boxes in its input. Putting them back takes it under 1%.
    tensor, boxes = torch.tensor(output), torch.tensor(output[:, :4])

    def ultralytics():
        tensor[:, :4] = boxes
        return non_max_suppression(tensor, threshold, iou, multi_label=multi_label)

    def ours():
        return detkit.postprocess(
            output, "yolov8", score_threshold=threshold, iou_threshold=iou, multi_label=multi_label
        )

    peers = {
        "NumPy + OpenCV": lambda: numpy_and_opencv(output, *settings),
        "Ultralytics": ultralytics,
    }
    row(work, ours, peers, same_rows)


def letterbox_row(shape):
    image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    resize = detkit.Resize.letterbox(shape, 640)
    height, top = round(shape[0] * resize.scale[0]), int(resize.pad[0])

    def opencv():
        resized = cv2.resize(image, (640, height))
        border = cv2.BORDER_CONSTANT
        return cv2.copyMakeBorder(resized, top, 640 - height - top, 0, 0, border, value=[114] * 3)

    def same(ours, theirs):
        return np.abs(ours.astype(int) - theirs).max() <= 1

    work = f"`Resize.apply`, {shape[1]} x {shape[0]} to 640"
    row(work, lambda: resize.apply(image), {"OpenCV": opencv}, same)


def main():
    letterbox_row((1080, 1920))
    if not has_real_data("postprocess"):
        return
    crowd, bus = (load("yolo11n_exported", photo)["out"] for photo in ("crowd", "bus"))
    bus[:, :4] *= 640
    batch = np.concatenate([crowd, bus] * 16)
    for name, output in [("crowd", crowd), ("bus", bus), ("batch of 32", batch)]:
        yolov8_row(f"`postprocess` YOLOv8, {name}, score 0.25", output, DEPLOY)
        yolov8_row(f"`postprocess` YOLOv8, {name}, multi-label at 0.001", output, VAL)
