"""A generated data set with a model's outputs, as files to try the commands on."""

import io
from pathlib import Path

import numpy as np

from detkit._core.arrays import FLOAT32, Array
from detkit._core.errors import InputError, blaming
from detkit._core.files import write_folder
from detkit.benchmark.scenes import GridScene, grid_scene, jitter, paintings
from detkit.formats.write import write_detections, write_truth
from detkit.geometry.boxes import convert_boxes
from detkit.postprocessing.pipeline import decode, postprocess
from detkit.tables import Detections

IMAGE_COUNT = 100  # enough for a threshold that holds, and for a verdict on two models
SCORE_FLOOR = 0.01  # AP needs the low scores too
YOLOV8_STRIDES = (8, 16, 32)


def write_demo_files(folder: Path, seed: int) -> None:
    from PIL import Image  # the demo needs it only for files and pages

    with blaming(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError("it is there already. Name a new folder, or an empty one")
    scene = grid_scene(IMAGE_COUNT, seed)
    outputs = _in_yolov8_layout(scene)
    files = {}
    for image, pixels in paintings(scene.truth).items():
        Image.fromarray(pixels).save(photo := io.BytesIO(), "JPEG")
        np.save(tensor := io.BytesIO(), outputs[image : image + 1])
        files[f"images/{image}.jpg"] = photo.getvalue()
        files[f"outputs/{image}.npy"] = tensor.getvalue()
    write_folder(folder, files)
    names = [f"{image}.jpg" for image in range(IMAGE_COUNT)]
    write_truth(scene.truth.replace(image_names=names), folder / "truth.json")
    found = postprocess(outputs, "yolov8", score_threshold=SCORE_FLOOR, resize=scene.resize)
    write_detections(found, folder / "results.json")
    write_detections(_weaker(found, seed), folder / "baseline.json")


def _in_yolov8_layout(scene: GridScene) -> Array:
    """The scene's candidates as (images, 4 + classes, cells), which needs no anchors to decode."""
    height, width = scene.resize.input_shape
    cells = sum((height // stride) * (width // stride) for stride in YOLOV8_STRIDES)
    outputs = np.zeros((IMAGE_COUNT, 4 + len(scene.truth.class_names or ()), cells), FLOAT32)
    candidates = decode(scene.outputs, scene.head, score_threshold=SCORE_FLOOR)
    for image, output in enumerate(outputs):
        own = candidates.for_image(image)
        columns = np.arange(len(own))
        output[:4, columns] = convert_boxes(own.xyxy, "xyxy", "cxcywh").T
        output[4 + own.classes, columns] = own.scores
    return outputs


def _weaker(found: Detections, seed: int) -> Detections:
    """An older model's results: looser boxes, and one in twenty lost."""
    rng = np.random.default_rng(seed)
    kept = found[rng.random(len(found)) > 0.05]
    boxes = jitter(rng, convert_boxes(kept.xyxy, "xyxy", "cxcywh"), 0.02)
    return kept.replace(boxes=boxes, box_format="cxcywh")
