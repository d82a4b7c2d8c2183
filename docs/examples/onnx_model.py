"""Run an exported YOLO with onnxruntime, and draw what it finds."""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

import detkit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="an .onnx file whose input is (1, 3, height, width), from 0 to 1")
parser.add_argument("photo")
parser.add_argument("picture", help="the image to write")
parser.add_argument("--head", default="yolov8")
options = parser.parse_args()

session = onnxruntime.InferenceSession(options.model)
(model_input,) = session.get_inputs()
input_shape = [side if isinstance(side, int) else 640 for side in model_input.shape[2:]]

photo = np.asarray(ImageOps.exif_transpose(Image.open(options.photo)).convert("RGB"))
resize = detkit.Resize.letterbox(photo.shape, input_shape)
pixels = resize.apply(photo).transpose(2, 0, 1)[None].astype(np.float32) / 255

outputs = session.run(None, {model_input.name: pixels})
found = detkit.postprocess(outputs, options.head, resize=resize)

for box, score, label in zip(found.xyxy, found.scores, found.classes, strict=True):
    print(f"class {label} at {box.round().astype(int).tolist()}, score {score:.2f}")
with Path(options.picture).open("xb") as file:
    Image.fromarray(detkit.draw_detections(photo, found)).save(file)
