"""COCO evaluation, in memory and from files."""

import contextlib
import importlib
import io
import json
from functools import cache, partial
from pathlib import Path

import numpy as np

import detkit
from detkit.benchmark.scenes import jitter, random_boxes
from detkit.evaluation import outcomes
from detkit.evaluation.result import state_of
from harness import SEED, Race, Row, new_folder

PEERS = {"hotcoco": "hotcoco", "ultrafast-pycocotools": "ultrafast_pycocotools"}


def data_set(images, classes=80, seed=SEED, each=(7, 100)):
    """Like COCO: 7 objects an image, a few common classes, and 100 detections."""
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1, classes + 1)

    def labels(count):
        return rng.choice(classes, count, p=weights / weights.sum()) + 1

    count, total = images * each[0], images * each[1]
    objects = random_boxes(rng, count, (640, 480), (8, 300))
    owners = rng.integers(images, size=count)
    object_classes, ids = labels(count), np.sort(rng.choice(images * 100, images, replace=False))
    truth = detkit.GroundTruth(
        detkit.convert_boxes(objects, "cxcywh", "xywh").round(2),
        object_classes,
        ids[owners],
        box_format="xywh",
        crowd=rng.random(count) < 0.01,
        all_image_ids=ids,
        image_shapes=(480, 640),
        class_names={key: f"class {key}" for key in range(1, classes + 1)},
    )
    # Three detections in ten lie near an object, and the nearer they are the better they score.
    near, error = rng.integers(count, size=total * 3 // 10), rng.uniform(0.02, 0.3, total * 3 // 10)
    rest = total - len(near)
    boxes = [
        jitter(rng, objects[near], error[:, None]),
        random_boxes(rng, rest, (640, 480), (8, 300)),
    ]
    found = detkit.Detections(
        detkit.convert_boxes(np.vstack(boxes), "cxcywh", "xywh").astype("f4").astype(float),
        np.append(rng.beta(1, error * 20), rng.beta(1, 15, rest)).astype("f4").astype(float),
        np.append(object_classes[near], labels(rest)),
        ids[np.append(owners[near], rng.integers(images, size=rest))],
        box_format="xywh",
    )
    return truth, found[np.lexsort([-found.scores, found.image_ids])]


def as_coco(truth):
    columns = truth.image_ids, truth.classes, truth.xywh, truth.crowd.astype(int)
    annotations = [
        {"id": row + 1, "image_id": image, "category_id": label, "bbox": box}
        | {"area": box[2] * box[3], "iscrowd": crowd}
        for row, (image, label, box, crowd) in enumerate(
            zip(*(c.tolist() for c in columns), strict=True)
        )
    ]
    return {
        "info": {},
        "images": [
            {"id": image, "file_name": f"{image}.jpg", "height": 480, "width": 640}
            for image in truth.all_image_ids.tolist()
        ],
        "categories": [{"id": key, "name": name} for key, name in truth.class_names.items()],
        "annotations": annotations,
    }


def as_rows(found):
    return np.column_stack([found.image_ids, found.xywh, found.scores, found.classes])


def save(folder, truth, found):
    paths = str(Path(folder, "truth.json")), str(Path(folder, "found.json"))
    Path(paths[0]).write_text(json.dumps(as_coco(truth)))
    detkit.write_detections(found, paths[1])
    return paths


def load(module, paths):
    library = importlib.import_module(module)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = library.COCO(paths[0])
        return library, truth, truth.loadRes(paths[1])


def score(library, truth, found, iou_type="bbox"):
    run = library.COCOeval(truth, found, iou_type)
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run.stats


def score_files(module, paths, iou_type="bbox"):
    return score(*load(module, paths), iou_type)


def forget(result):
    """A result remembers its last matching, which would flatter a repeated call."""
    state_of(result)._rematched = None
    outcomes._latest.clear()
    return result


def figures(result):
    return [value for name, value in result.metrics.items() if name != "AP_uncapped"]


def same(ours, theirs):
    return np.allclose(np.nan_to_num(ours, nan=-1), theirs, rtol=0, atol=1e-12)


@cache
def saved(detections, is_rounded=False, **options):
    """With every digit of a float32, or `is_rounded` as Ultralytics and Darknet write them."""
    truth, found = data_set(max(detections // 100, 1), **options)
    if is_rounded:
        found = found.replace(boxes=found.boxes.round(2), scores=found.scores.round(5))
    return save(new_folder(), truth, found)


def in_memory(detections, **options):
    paths = saved(detections, **options)
    tables = (truth := detkit.read_truth(paths[0])), detkit.read_detections(paths[1], truth)
    peers = {name: partial(score, *load(module, paths)) for name, module in PEERS.items()}
    return Race(lambda: figures(detkit.evaluate(*tables)), peers, same)


def with_grids(detections):
    """The peers always fill these."""
    truth, found = data_set(detections // 100)

    def ours():
        result = detkit.evaluate(truth, found)
        return figures(result), result.precision_grid, result.recall_grid

    return in_memory(detections)._replace(ours=ours, same=lambda a, b: same(a[0], b))


def crowded(objects):
    return in_memory(1000, each=(objects, objects))


def from_json(detections, **options):
    paths = saved(detections, **options)
    peers = {name: partial(score_files, module, paths) for name, module in PEERS.items()}
    return Race(lambda: figures(detkit.evaluate(*paths)), peers, same)


def drop_in(detections, **options):
    return from_json(detections, **options)._replace(
        ours=partial(score_files, "detkit.compat", saved(detections, **options))
    )


def drop_in_of(convert, detections):
    """With the results in memory, as training code has them."""
    paths = saved(detections)
    # Each has its own, as the peers change the dicts that they are given.
    results = {module: convert(paths[1]) for module in ("detkit.compat", *PEERS.values())}

    def run(module):
        library, truth = (library := importlib.import_module(module)), library.COCO(paths[0])
        return score(library, truth, truth.loadRes(results[module]))

    return Race(
        partial(run, "detkit.compat"),
        {name: partial(run, module) for name, module in PEERS.items()},
        same,
    )


def built_from(convert, detections, ids=np.asarray):
    """Making the tables, and scoring them."""
    truth, found = data_set(detections // 100)

    def rival(convert, ids):
        objects = convert(truth.xyxy), truth.classes, ids(truth.image_ids)
        guesses = convert(found.xyxy), convert(found.scores), found.classes, ids(found.image_ids)
        return lambda: detkit.evaluate(detkit.GroundTruth(*objects), detkit.Detections(*guesses))

    return Race(rival(convert, ids), {"of float64 arrays": rival(np.asarray, np.asarray)})


def as_names(ids):
    return np.char.add("frames/camera_7/", ids.astype(str))


SIZES = 10_000, 500_000
FORMS = {"float16": lambda array: array.astype(np.float16), "lists": np.ndarray.tolist}
ROWS = [
    Row("`evaluate` in memory", in_memory, SIZES, "detections"),
    Row("`evaluate`, with both whole grids", with_grids, SIZES, "detections"),
    Row("`evaluate` from JSON", from_json, SIZES, "detections"),
    Row(
        "`evaluate` from JSON, two decimals",
        partial(from_json, is_rounded=True),
        SIZES,
        "detections",
    ),
    Row("`evaluate`, one class", partial(in_memory, classes=1), SIZES, "detections"),
    Row("`evaluate`, 1,203 classes", partial(in_memory, classes=1203), SIZES, "detections"),
    Row("`evaluate`, 10 crowded images", crowded, (200, 2000), "objects each"),
    *(
        Row(
            f"`GroundTruth`, `Detections` and `evaluate` of {name}",
            partial(built_from, form),
            SIZES,
            "detections",
        )
        for name, form in FORMS.items()
    ),
    Row(
        "The same with string ids",
        partial(built_from, np.asarray, ids=as_names),
        SIZES,
        "detections",
    ),
    Row("`compat` from JSON", drop_in, SIZES, "detections"),
    Row("`compat` from JSON, two decimals", partial(drop_in, is_rounded=True), SIZES, "detections"),
    Row(
        "`compat` from dicts",
        partial(drop_in_of, lambda path: json.loads(Path(path).read_text())),
        SIZES,
        "detections",
    ),
    Row(
        "`compat` from an array",
        partial(drop_in_of, lambda path: as_rows(detkit.read_detections(path))),
        SIZES,
        "detections",
    ),
]
