"""Small data sets, written as their tools write them."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet
from PIL import Image

import detkit

WIDTH, HEIGHT = 200, 100


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def photo(path, size=(WIDTH, HEIGHT), **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size).save(path, **options)


def coco(boxes, names=("cat",), file_names=None, **fields):
    """From rows of (image, class, xywh). Classes and images count from 1."""
    images = range(1, max(row[0] for row in boxes) + 1)
    file_names = file_names or [f"p{image}.jpg" for image in images]
    return {
        "images": [
            {"id": image, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for image, name in zip(images, file_names, strict=True)
        ],
        "categories": [{"id": key, "name": name} for key, name in enumerate(names, 1)],
        "annotations": [
            {"id": row, "image_id": image, "category_id": label, "bbox": box, **fields}
            for row, (image, label, box) in enumerate(boxes, 1)
        ],
    }


def results(boxes, **fields):
    return [
        {"image_id": i, "category_id": c, "bbox": b, "score": 0.9, **fields} for i, c, b in boxes
    ]


def scattered(images, classes=1, seed=0):
    rng = np.random.default_rng(seed)
    return [
        (image, int(rng.integers(classes)) + 1, [*rng.integers(0, 70, 2).tolist(), 20, 25])
        for image in range(1, images + 1)
        for _ in range(2)
    ]


def counts(truth, found, **reading):
    truth = truth if isinstance(truth, detkit.GroundTruth) else detkit.read_truth(truth)
    own = detkit.evaluate(truth, detkit.read_detections(found, truth, **reading)).counts()
    return own.tp, own.fp, own.fn


def _parquet(columns):
    file = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file.getvalue().to_pybytes()


def _npy(rows):
    np.save(file := io.BytesIO(), np.array(rows))
    return file.getvalue()


# One cat at (10, 20, 60, 45), in the image p1 or in a first frame.
BOX = [10, 20, 60, 45]
PERCENT = {"x": 5, "y": 20, "width": 25, "height": 25, "rotation": 0, "rectanglelabels": ["cat"]}
SIZE = {"original_width": WIDTH, "original_height": HEIGHT}
CORNERS = {"xmin": 10, "ymin": 20, "xmax": 60, "ymax": 45}
VOC_BOX = "".join(f"<{tag}>{value}</{tag}>" for tag, value in CORNERS.items())
CVAT_BOX = 'xtl="10" ytl="20" xbr="60" ybr="45"'
KITTI = "cat 0.00 0 -1.5 10 20 60 45 1.5 1.6 3.9 2.0 1.6 20.0 -1.4"
VIA = {"shape_attributes": {"name": "rect", "x": 10, "y": 20, "width": 50, "height": 25}}
COLUMNS = {
    "filename": ["p1.jpg"],
    "class": ["cat"],
    **{key: [each] for key, each in CORNERS.items()},
}
OBJECTS = {"bbox": [[10, 20, 50, 25]], "category": ["cat"]}
RELATIVE = {"center_x": 0.175, "center_y": 0.325, "width": 0.25, "height": 0.25}
TRUTHS = {
    "coco": ("a.json", coco([(1, 1, [10, 20, 50, 25])], segmentation=[[10, 20, 60, 20, 60, 45]])),
    "yolo": ("p1.txt", "0 0.175 0.325 0.25 0.25\n"),
    "voc": (
        "p1.xml",
        f"<annotation><object><name>cat</name><bndbox>{VOC_BOX}</bndbox></object></annotation>",
    ),
    "cvat": (
        "a.xml",
        '<annotations><image name="p1.jpg" width="200" height="100"><mask label="cat" left="10" '
        'top="20" width="50" height="25" rle="0, 1250"/></image></annotations>',
    ),
    "cvat video": (
        "a.xml",
        "<annotations><meta><task><size>2</size></task></meta>"
        f'<track label="cat"><box frame="0" {CVAT_BOX}/><box frame="1" outside="1" {CVAT_BOX}/>'
        "</track></annotations>",
    ),
    "labelme": (
        "p1.json",
        {"shapes": [{"label": "cat", "points": [[60, 45], [10, 20]], "shape_type": "rectangle"}]},
    ),
    "label-studio": (
        "a.json",
        [
            {
                "data": {"image": "/data/upload/1/0a1b2c3d-p1.jpg"},
                "annotations": [{"result": [{"value": PERCENT, **SIZE}]}],
            }
        ],
    ),
    "label-studio min": ("a.json", [{"image": "s3://b/p1.jpg", "label": [PERCENT | SIZE]}]),
    "via": (
        "a.json",
        {"k": {"filename": "p1.jpg", "regions": [VIA | {"region_attributes": {"a": "cat"}}]}},
    ),
    "via csv": (
        "a.csv",
        "filename,region_shape_attributes,region_attributes\n"
        + 'p1.jpg,"{}","{{""a"":""cat""}}"\n'.format(
            json.dumps(VIA["shape_attributes"]).replace('"', '""')
        ),
    ),
    "createml": (
        "a.json",
        [
            {
                "image": "p1.jpg",
                "annotations": [
                    {"label": "cat", "coordinates": {"x": 35, "y": 32.5, "width": 50, "height": 25}}
                ],
            }
        ],
    ),
    "huggingface": ("metadata.jsonl", {"file_name": "p1.jpg", "objects": OBJECTS}),
    "dota": ("p1.txt", "gsd:0.1\n10 20 60 20 60 45 10 45 cat 0\n"),
    "kitti": ("p1.txt", f"{KITTI}\n"),
    "kitti tracking": ("0001.txt", f"0 0 {KITTI}\n"),
    "visdrone": ("p1.txt", "10,20,50,25,1,4,0,0,\n"),
    "mot": ("gt.txt", "1,1,10,20,50,25,1,1,1.0\n"),
    "csv": ("a.csv", "filename,class,xmin,ymin,xmax,ymax\np1.jpg,cat,10,20,60,45\n"),
    "parquet": ("a.parquet", _parquet(COLUMNS)),
    "parquet hub": (
        "a.parquet",
        _parquet({"image": [{"bytes": b"", "path": "p1.jpg"}], "objects": [OBJECTS]}),
    ),
    "retinanet": ("a.csv", "p1.jpg,10,20,60,45,cat\n"),
    "keras": ("a.txt", "p1.jpg 10,20,60,45,0\n"),
    "text": ("p1.txt", "cat 10 20 60 45\n"),
}
DETECTIONS = {
    "coco": ("a.json", results([(1, 1, [10, 20, 50, 25])], file_name="p1.jpg")),
    "yolo": ("p1.txt", "1 0.175 0.325 0.25 0.25 0.9\n"),
    "kitti": ("p1.txt", f"{KITTI} 0.9\n"),
    "visdrone": ("p1.txt", "10,20,50,25,0.9,4,-1,-1\n"),
    "mot": ("det.txt", "1,-1,10,20,50,25,0.9,-1,-1,-1\n"),
    "csv": ("a.csv", "image,label,conf,x,y,w,h\np1,cat,0.9,10,20,50,25\n"),
    "parquet": ("a.parquet", _parquet(COLUMNS | {"score": [0.9]})),
    "text": ("p1.txt", "cat 0.9 10 20 60 45\n"),
    "text, score last": ("p1.txt", "cat 10 20 60 45 0.9\n"),
    "per-class": ("comp4_det_test_cat.txt", "p1 0.9 10 20 60 45\n"),
    "darknet": (
        "result.json",
        json.dumps(
            [
                {
                    "frame_id": 1,
                    "filename": "D:|data|p1.jpg",
                    "objects": [
                        {
                            "class_id": 0,
                            "name": "cat",
                            "relative_coordinates": RELATIVE,
                            "confidence": 0.9,
                        }
                    ],
                }
            ]
        ).replace("|", "\\"),
    ),
    "npy": ("a.npy", _npy([[1, 10, 20, 50, 25, 0.9, 1]])),
}
