"""Boundary AP and Open Images, from files."""

import json
from functools import cache
from pathlib import Path

import faster_coco_eval
import hotcoco
import numpy as np
import vernier
from pycocotools import mask

import detkit
from harness import SHARED, Race, Row, new_folder
from protocols import FILES, tiled

IMAGES_IN_FILE = 1000


def boundary(images):
    truth, found = tiled(images, *FILES["segm"])
    results = json.loads(Path(found).read_text())
    boxed = new_folder() / "found.json"  # vernier needs boxes, so all get them
    boxed.write_text(
        json.dumps(
            [each | {"bbox": mask.toBbox(each["segmentation"]).tolist()} for each in results]
        )
    )

    def by_vernier():
        evaluator = vernier.instance.Evaluator(iou=vernier.instance.Boundary())
        return evaluator.evaluate(Path(truth).read_bytes(), boxed.read_bytes()).stats[0]

    def by_faster_coco_eval():
        objects = faster_coco_eval.COCO(truth)
        run = faster_coco_eval.COCOeval_faster(objects, objects.loadRes(str(boxed)), "boundary")
        run.run()
        return run.stats[0]

    return Race(
        lambda: detkit.evaluate(truth, boxed, iou_type="boundary").metrics["AP"],
        {"vernier": by_vernier, "faster-coco-eval": by_faster_coco_eval},
        np.isclose,
    )


@cache
def open_images_files(images):
    """Real labels, repeated under new image ids."""
    source, folder = SHARED / "corpus/openimages_val_1000", new_folder()
    for name in ("boxes.csv", "labels.csv", "SYNTHETIC_detections.csv"):
        header, *rows = (source / name).read_text().splitlines()
        copies = (
            f"{copy:03x}{row[3:]}" for copy in range(images // IMAGES_IN_FILE) for row in rows
        )
        (folder / name).write_text("\n".join([header, *copies]))
    return folder, source / "hierarchy.json"


def open_images(images):
    folder, tree = open_images_files(images)
    boxes, found = str(folder / "boxes.csv"), str(folder / "SYNTHETIC_detections.csv")

    def ours():
        truth = detkit.read_truth(boxes, hierarchy=tree, image_labels=folder / "labels.csv")
        return detkit.evaluate(truth, found).metrics["AP"]

    # hotcoco refuses a detected class without boxes, ancestors too. So it gets, free of charge, the
    # boxes expanded and those detections removed.
    whole = detkit.read_truth(boxes, hierarchy=tree)
    columns = whole.image_ids, whole.classes, *whole.xyxy.T[[0, 2, 1, 3]], whole.crowd.astype(int)
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    expanded, known = new_folder() / "boxes.csv", new_folder() / "found.csv"
    expanded.write_text("\n".join(["ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf", *rows]))
    classes, seen = {"LabelName", *whole.classes.tolist()}, Path(found).read_text().splitlines()
    known.write_text("\n".join(row for row in seen if row.split(",")[1] in classes))

    def by_hotcoco():
        truth = hotcoco.COCO.from_oid(str(expanded))
        run = hotcoco.COCOeval(truth, truth.load_res_oid(str(known)), "bbox", oid_style=True)
        run.run()
        return run.stats[0]

    return Race(ours, {"hotcoco": by_hotcoco}, np.isclose)


ROWS = [
    Row("`evaluate` boundary from JSON", boundary, (100, 5000), "images", True),
    Row("`evaluate` Open Images from CSV", open_images, (1000, 40_000), "images", True),
]
