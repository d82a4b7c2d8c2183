"""`postprocess` on real tensors."""

import cv2
import numpy as np
import torch
import torchvision  # noqa: F401 - Ultralytics uses its faster NMS only once it is imported
from ultralytics.utils.nms import non_max_suppression

import detkit
from harness import SEED, SHARED, Race, Row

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


def yolov8(photo, batch=1):
    output = load("yolo11n_exported", photo)["out"]
    output[:, :4] *= 640 if photo == "bus" else 1  # that one was exported in fractions
    return output.repeat(batch, axis=0)


def with_classes(count):
    """The real tensor's classes, folded or spread to another number."""
    output = yolov8("crowd")
    scores = np.zeros((1, count, output.shape[2]), np.float32)
    np.maximum.at(scores[0], np.arange(80) * 15 % count, output[0, 4:])
    return np.concatenate([output[:, :4], scores], axis=1)


def race_of(output, settings=DEPLOY, convert=np.asarray):
    threshold, iou, multi_label = settings
    given = convert(output)
    # Ultralytics overwrites the boxes in its input. Putting them back takes it under 1%.
    tensor = torch.as_tensor(given).clone()
    boxes = tensor[:, :4].clone()

    def ultralytics():
        tensor[:, :4] = boxes
        return non_max_suppression(
            tensor.float(), threshold, iou, multi_label=multi_label, max_det=300
        )

    def ours():
        return detkit.postprocess(
            given, "yolov8", score_threshold=threshold, iou_threshold=iou, multi_label=multi_label
        )

    peers = {
        "NumPy + OpenCV": lambda: numpy_and_opencv(np.asarray(given, np.float32), *settings),
        "Ultralytics": ultralytics,
    }
    return Race(ours, peers, same_rows)


def frame(width):
    """With its `Resize`, and the same steps in OpenCV."""
    shape = width * 9 // 16, width
    image = np.random.default_rng(SEED).integers(256, size=(*shape, 3), dtype=np.uint8)
    resize = detkit.Resize.letterbox(shape, 640)
    height, top = round(shape[0] * resize.scale[0]), int(resize.pad[0])

    def opencv():
        resized = cv2.resize(image, (640, height))
        border = cv2.BORDER_CONSTANT
        return cv2.copyMakeBorder(resized, top, 640 - height - top, 0, 0, border, value=[114] * 3)

    return image, resize, opencv


def letterbox(width):
    image, resize, opencv = frame(width)
    return Race(lambda: resize.apply(image), {"OpenCV": opencv}, np.array_equal)


def input_tensor(width):
    image, resize, opencv = frame(width)
    peers = {"OpenCV": lambda: cv2.dnn.blobFromImage(opencv(), 1 / 255)}
    return Race(lambda: resize.to_tensor(image), peers, np.allclose)


def candidates(batch):
    output = yolov8("crowd", batch)

    def in_numpy():
        images, cells = np.nonzero(output[:, 4:].max(axis=1) > 0.25)
        rows = output[images, :, cells]
        half = rows[:, 2:4] / 2
        return (
            np.hstack([rows[:, :2] - half, rows[:, :2] + half]),
            rows[:, 4:].argmax(axis=1),
            rows[:, 4:].max(axis=1),
        )

    return Race(
        lambda: detkit.decode(output, "yolov8"),
        {"NumPy": in_numpy},
        lambda a, b: np.allclose(a.xyxy, b[0]),
    )


BATCHES = 1, 32
FORMS = {
    "float16": lambda output: output.astype(np.float16),
    "float64": lambda output: output.astype(np.float64),
    "a torch tensor": torch.tensor,
    "a strided view": lambda output: np.pad(output, [(0, 0), (0, 0), (0, 16)])[..., :-16],
}
ROWS = [
    *(
        Row(
            f"`postprocess` YOLOv8, {photo}, {name}",
            lambda batch, p=photo, s=settings: race_of(yolov8(p, batch), s),
            BATCHES,
            "images",
            True,
        )
        for name, settings in (("score 0.25", DEPLOY), ("multi-label at 0.001", VAL))
        for photo in ("crowd", "bus")
    ),
    *(
        Row(
            f"`postprocess` YOLOv8 of {name}",
            lambda batch, f=form: race_of(yolov8("crowd", batch), convert=f),
            BATCHES,
            "images",
            True,
        )
        for name, form in FORMS.items()
    ),
    Row(
        "`postprocess` YOLOv8",
        lambda count: race_of(with_classes(count)),
        (1, 1203),
        "classes",
        True,
    ),
    Row("`decode` YOLOv8", candidates, BATCHES, "images", True),
    Row("`Resize.apply`, to 640", letterbox, (800, 3200), "pixels wide"),
    Row("`Resize.to_tensor`, to 640", input_tensor, (800, 1920), "pixels wide"),
]
