"""Score the predictions.json that Ultralytics' `val` saves, beside the AP that it prints."""

import argparse

from ultralytics import YOLO

import detkit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("data", help="the data set's data.yaml")
options = parser.parse_args()

printed = YOLO(options.model).val(data=options.data, save_json=True, plots=False)

truth = detkit.read_truth(options.data, split="val")
found = detkit.read_detections(printed.save_dir / "predictions.json", truth)
print(f"printed by val: {printed.box.map:.6f}")
for protocol in ("ultralytics-8.4.277", "ultralytics", "coco"):
    print(f"{protocol}: {detkit.evaluate(truth, found, protocol).metrics['AP']:.6f}")
