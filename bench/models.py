"""From model files to AP."""

import json
import os
import shutil
from functools import cache

import numpy as np
import onnxruntime

import detkit
from harness import SHARED, Process, Race, Row, command, new_folder

PHOTOS = SHARED / "corpus/photos_coco"
MODELS = {
    "YOLOX-Nano": ("yolox_nano/yolox_nano.onnx", "yolox"),
    "YOLO11n": ("yolo11n_onnx/yolo11n_int8.onnx", None),
}


@cache
def data_set(count):
    """The real photos in turn, each copy a file of its own, as COCO JSON and in YOLO's layout."""
    source, folder = json.loads((PHOTOS / "instances.json").read_text()), new_folder()
    (folder / "images").mkdir()
    images, objects = [], []
    for key in range(count):
        image = source["images"][key % len(source["images"])]
        shutil.copy(PHOTOS / "images" / image["file_name"], folder / f"images/{key}.jpg")
        images.append(image | {"id": key, "file_name": f"{key}.jpg"})
        own = [each for each in source["annotations"] if each["image_id"] == image["id"]]
        objects += [
            {"image_id": key, "id": len(objects) + place + 1}
            | {name: each[name] for name in ("bbox", "area", "iscrowd", "category_id")}
            for place, each in enumerate(own)
        ]
    truth = source | {"images": images, "annotations": objects}
    (folder / "truth.json").write_text(json.dumps(truth))
    detkit.write_truth(detkit.read_truth(folder / "truth.json"), folder / "yolo", "yolo")
    names = [each["name"] for each in sorted(source["categories"], key=lambda each: each["id"])]
    (folder / "labels").mkdir()
    for file in (folder / "yolo").rglob("[0-9]*.txt"):
        shutil.copy(file, folder / "labels")
    layout = {"path": str(folder), "train": "images", "val": "images", "names": names}
    (folder / "data.yaml").write_text(json.dumps(layout))
    return folder


def scoring(name):
    def make(count):
        file, head = MODELS[name]
        folder, path = data_set(count), SHARED / "models" / file
        detector, settings = detkit.Detector.load(path, head), onnxruntime.SessionOptions()
        settings.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(path, settings)
        (image,) = session.get_inputs()
        feed = {image.name: np.random.default_rng(0).random(image.shape, np.float32)}

        def bare():
            for _ in range(count):
                session.run(None, feed)

        return Race(
            lambda: detector.evaluate(folder / "truth.json", folder / "images"),
            {"onnxruntime alone": bare},
        )

    return make


def against_ultralytics(count, ours, theirs):
    folder, path = data_set(count), SHARED / "models" / MODELS["YOLO11n"][0]
    start = f"from ultralytics import YOLO; model = YOLO({str(path)!r}, task='detect')\n"
    peer = Process(start + theirs.format(folder=str(folder)))
    return Race(command(*ours(folder, path)), {"Ultralytics": peer})


def evaluating(count):
    return against_ultralytics(
        count,
        lambda folder, path: ("eval", folder / "data.yaml", path),
        "model.val(data={folder!r} + '/data.yaml', imgsz=320, plots=False, project={folder!r})",
    )


def predicting(count):
    return against_ultralytics(
        count,
        lambda folder, path: ("predict", path, folder / "images", "-o", folder / "found.json"),
        "for _ in model.predict({folder!r} + '/images', imgsz=320, stream=True, verbose=False): 0",
    )


ROWS = [
    *(
        Row(f"`Detector.evaluate`, {name}", scoring(name), (200,), "photos", True)
        for name in MODELS
    ),
    Row("`detkit eval` of a model", evaluating, (200,), "photos", True),
    Row("`detkit predict`", predicting, (200,), "photos", True),
]
