"""Run facebook/detr-resnet-50 on COCO photos, and score it."""

import argparse
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import detkit

MODEL = "facebook/detr-resnet-50"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("truth", help="a COCO ground-truth file")
parser.add_argument("photos", type=Path, help="the folder of its photos")
parser.add_argument("--limit", type=int, help="use only the first so many photos")
options = parser.parse_args()

truth = detkit.read_truth(options.truth)
truth = truth.for_images(truth.all_image_ids[: options.limit])
processor = AutoImageProcessor.from_pretrained(MODEL)
model = AutoModelForObjectDetection.from_pretrained(MODEL).eval()

parts = []
for image_id, name in zip(truth.all_image_ids, truth.image_names, strict=True):
    photo = Image.open(options.photos / name).convert("RGB")
    inputs = processor(images=photo, return_tensors="pt")
    with torch.inference_mode():
        outputs = model(**inputs)
    resize = detkit.Resize.stretch((photo.height, photo.width), inputs["pixel_values"].shape[2:])
    # This model's classes are already COCO's ids. AP needs the low scores too.
    parts.append(
        detkit.postprocess(outputs, "detr", score_threshold=0, resize=resize, image_ids=[image_id])
    )

result = detkit.evaluate(truth, detkit.Detections.concatenate(parts))
print(detkit.summary(result, score_threshold=0.7))
