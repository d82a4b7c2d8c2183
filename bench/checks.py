"""Faults in labels and photos."""

import json

import hotcoco
import numpy as np
from PIL import Image

import detkit
from harness import SEED, Process, Race, Row, command, new_folder

KINDS = {"degenerate_bbox": "empty", "bbox_out_of_bounds": "outside", "orphan_image_id": "no-image"}


def labels_file(count):
    """Seven objects an image, of which one in a hundred is at fault."""
    rng, path = np.random.default_rng(SEED), new_folder() / "instances.json"
    boxes = np.hstack([rng.uniform(0, 280, (7 * count, 2)), rng.uniform(15, 200, (7 * count, 2))])
    image_ids = np.arange(7 * count) // 7
    boxes[0::400, 2], boxes[100::400, 0], image_ids[200::400] = 0, 635, count
    boxes[301::400], image_ids[301::400] = boxes[300:-1:400], image_ids[300:-1:400]
    classes = rng.integers(80, size=7 * count)
    classes[301::400] = classes[300:-1:400]
    rows = zip(boxes.round(2).tolist(), image_ids.tolist(), classes.tolist(), strict=True)
    data = {
        "images": [
            {"id": key, "file_name": f"{key}.jpg", "width": 640, "height": 480}
            for key in range(count)
        ],
        "annotations": [
            {
                "id": key,
                "image_id": image,
                "category_id": own,
                "bbox": box,
                "area": 99,
                "iscrowd": 0,
            }
            for key, (box, image, own) in enumerate(rows)
        ],
        "categories": [{"id": key, "name": f"class {key}"} for key in range(80)],
    }
    path.write_text(json.dumps(data))
    return path


def whole_command(count):
    path = labels_file(count)
    code = f"import hotcoco, json; print(json.dumps(hotcoco.COCO({str(path)!r}).healthcheck()))"

    def same(ours, theirs):
        own, (orphans,) = json.loads(ours)["counts"], json.loads(theirs)["errors"]
        return own["no-image"] == len(orphans["affected_ids"])

    return Race(command("check", path, "--json"), {"hotcoco": Process(code)}, same)


def labels(count):
    path = labels_file(count)

    def same(ours, theirs):
        ids = {each["code"]: each["affected_ids"] for each in theirs["errors"] + theirs["warnings"]}
        own = {kind: [each for each in ours.findings if each.kind == kind] for kind in ours.counts}
        pairs = {each.record for first in own["duplicate"] for each in (first, first.other)}
        return pairs == set(ids["near_duplicate"]) and all(
            {each.record for each in own[kind]} == set(ids[code]) for code, kind in KINDS.items()
        )

    peers = {"hotcoco": lambda: hotcoco.COCO(str(path)).healthcheck()}
    return Race(lambda: detkit.check(path), peers, same)


def photos(count):
    """One photo in ten of `val` is a smaller copy from `train`."""
    rng, root = np.random.default_rng(SEED), new_folder()
    for index in range(count):
        if index % 20 != 1:
            photo = Image.fromarray(rng.integers(256, size=(30, 40, 3), dtype=np.uint8))
        name = f"{('train', 'val')[index % 2]}/{index}"
        for folder in ("images", "labels"):
            (root / folder / name).parent.mkdir(parents=True, exist_ok=True)
        photo.resize((320, 240) if index % 20 == 1 else (640, 480)).save(
            root / f"images/{name}.jpg"
        )
        (root / f"labels/{name}.txt").write_text("0 0.5 0.5 0.2 0.2")

    def ours():
        check = detkit.check(root)
        assert check.counts == {"leak": count // 20}
        detkit.write_check_report(check, root / "check.html")

    def decode():
        for path in root.glob("images/*/*.jpg"):
            with Image.open(path) as image:
                image.load()

    return Race(ours, {"Pillow, only decoding": decode})


ROWS = [
    Row("`check`, a COCO file", labels, (5_000, 50_000), "images"),
    Row("`detkit check`, a COCO file", whole_command, (50_000,), "images"),
    Row("`check` with photos, and `write_check_report`", photos, (200, 1_000), "photos"),
]
