"""Faults are planted in seeded data sets, and each must be found at its place, and nothing else."""

import csv
import io
import json
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit.checking import leaks
from detkit.checking.findings import KINDS

pytestmark = pytest.mark.usefixtures("here")
WIDTH, HEIGHT = 200, 160
NAMES = ["cat", "traffic light", "Traffic_Light"]
SOUND = 10, 10, 60, 50
PLANTED = [  # after a sound box of class 0
    ("duplicate", 0, (10, 10, 60, 50.5)),
    ("conflict", 1, SOUND),
    ("empty", 1, (70, 20, 70, 40)),
    ("empty", 1, (90, 20, 80, 40)),
    ("outside", 1, (150, 100, 230, 150)),
    ("tiny", 1, (100, 100, 101, 105)),
    ("thin", 1, (10, 140, 190, 143)),
    ("spelling", 2, (100, 60, 140, 90)),
]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def save_photos(folder):
    """train/3 is cut off, train/4 is missing, train/5 is to have no labels, and val/1 leaks."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 6), ("val", 2)):
        for index in range(count):
            (path := Path(folder(split), f"{split}{index}.jpg")).parent.mkdir(
                parents=True, exist_ok=True
            )
            coarse = Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8))
            coarse.resize((WIDTH, HEIGHT)).save(path)
    train = Path(folder("train"))
    Image.open(train / "train1.jpg").save(Path(folder("val"), "val1.jpg"), quality=30)
    (train / "train3.jpg").write_bytes((train / "train3.jpg").read_bytes()[:1500])
    (train / "train4.jpg").unlink()
    return [
        ("unreadable", "train3.jpg", None),
        ("no-labels", "train5.jpg", None),
        ("leak", "val1.jpg", None),
    ]


def objects():
    stems = [*(f"train{index}" for index in range(5)), "val0", "val1"]
    own = {stem: [(0, SOUND)] for stem in stems}
    own["train0"] += [each[1:] for each in PLANTED]
    return own


def plant_yolo():
    expected = save_photos("set/images/{}".format)
    write("set/data.yaml", f"train: images/train\nval: images/val\nnames: {NAMES}")
    for stem, own in objects().items():
        centered = detkit.convert_boxes(np.array([box for _, box in own], float), "xyxy", "cxcywh")
        rows = zip(own, (centered / ([WIDTH, HEIGHT] * 2)).tolist(), strict=True)
        lines = [" ".join(map(str, [key, *box])) for (key, _), box in rows]
        if stem == "train1":
            lines += ["0 .5 .5", "", "0 .5 x .1 .1", "0 .5 nan .1 .1", "-1 .5 .5 .1 .1"]
            lines += ["7 .7 .7 .1 .1", "0 50 50 20 20", "0 .3"]
        write(f"set/labels/{stem[:-1]}/{stem}.txt", "\r\n".join(lines))
    Path("set/labels/train/train2.txt").write_bytes(b"0 \xff\xfe")
    return [
        *expected,
        *((kind, "train0.txt", line) for line, (kind, *_) in enumerate(PLANTED, 2)),
        *(("malformed", "train1.txt", line) for line in (2, 4, 5, 6, 9)),
        ("class", "train1.txt", 7),
        ("outside", "train1.txt", 8),
        ("malformed", "train2.txt", None),
        ("no-image", "train4.txt", None),
    ]


def plant_coco():
    expected = save_photos("set/{}".format)
    for split in ("train", "val"):
        own = {stem: each for stem, each in objects().items() if stem.startswith(split)}
        size = {"width": WIDTH, "height": HEIGHT}
        images = [{"id": key, "file_name": f"{stem}.jpg", **size} for key, stem in enumerate(own)]
        records = [
            {"image_id": image, "category_id": key, "bbox": [a, b, c - a, d - b]}
            for image, each in enumerate(own.values())
            for key, (a, b, c, d) in each
        ]
        if split == "train":
            images[2]["width"] = 999
            images.append({"id": 0, "file_name": "again.jpg", **size})
            changes = [
                *({"bbox": [1, 2, 3]}, {"bbox": None}, {"image_id": [1]}, {"iscrowd": 2}),
                *({"image_id": 77}, {"category_id": 9}, {"bbox": [np.nan, 1, 5, 5]}),
                *({"id": 0}, {"area": -1}),
            ]
            records += [
                {"image_id": 1, "category_id": 0, "bbox": [10 * at, 90, 9, 9]} | change
                for at, change in enumerate(changes)
            ]
        data = {
            "images": images,
            "annotations": [{"id": key} | each for key, each in enumerate(records)],
            "categories": [{"id": key, "name": name} for key, name in enumerate(NAMES)],
        }
        write(f"set/annotations/{split}.json", json.dumps(data))
    kinds = [*["malformed"] * 4, "no-image", "class", "empty", "id", "empty"]
    return [
        *expected,
        *((kind, "train.json", record) for record, (kind, *_) in enumerate(PLANTED, 1)),
        *((kind, "train.json", record) for record, kind in enumerate(kinds, 13)),
        *((kind, "train.json", image) for kind, image in (("size", 2), ("no-image", 4), ("id", 5))),
    ]


def plant_voc():
    expected = save_photos(lambda _: "set/JPEGImages")
    for stem, own in objects().items():
        own += [(0, (1, 2, "x", 4)), (0, (1, 2, 3, "")), (0, (-9, 90, 9, 99))] * (stem == "train1")
        box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format
        body = "".join(
            f"<object><name>{NAMES[key]}</name><bndbox>{box(*corners)}</bndbox></object>"
            for key, corners in own
        )
        width = 999 if stem == "train2" else WIDTH
        size = f"<size><width>{width}</width><height>{HEIGHT}</height></size>"
        write(f"set/Annotations/{stem}.xml", f"<annotation>{size}{body}</annotation>")
    write("set/SegmentationClass/train0.png", "a mask, and not its photo")
    write("set/Annotations/train6.xml", "<annotation><object>")
    write("set/ImageSets/Main/train.txt", "\n".join(f"train{each}" for each in (0, 1, 2, 3, 4, 6)))
    write("set/ImageSets/Main/val.txt", "val0\nval1")
    write("set/ImageSets/Main/trainval.txt", "train0\nval0")
    return [
        *expected,
        *((kind, "train0.xml", place) for place, (kind, *_) in enumerate(PLANTED, 1)),
        ("malformed", "train1.xml", 1),
        ("malformed", "train1.xml", 2),
        ("outside", "train1.xml", 3),
        ("size", "train2.xml", None),
        ("no-image", "train4.xml", None),
        ("malformed", "train6.xml", None),
        ("no-image", "train6.xml", None),
    ]


def places(findings):
    numbers = (
        next((n for n in (each.line, each.record, each.object) if n is not None), None)
        for each in findings
    )
    own = zip(findings, numbers, strict=True)
    return sorted(((each.kind, Path(each.file).name, number) for each, number in own), key=str)


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("plant", [plant_yolo, plant_coco, plant_voc])
def test_every_planted_fault_is_found_at_its_place(plant, is_zipped):
    expected = plant()
    path = shutil.make_archive("set", "zip", "set") if is_zipped else "set"
    check = detkit.check(path)
    assert places(check.findings) == sorted(expected, key=str)
    assert [each.name for each in check.splits] == ["train", "val"]
    (leak,) = (each for each in check.findings if each.kind == "leak")
    assert (leak.split, leak.other.split, Path(leak.other.file).name) == (
        "val",
        "train",
        "train1.jpg",
    )
    with pytest.raises(detkit.InputError):  # everyone else stops at the first
        detkit.read_truth(path, split="train")
    assert set(detkit.check(path, split="val").counts) <= {"spelling"}  # of the listed names
    with pytest.raises(detkit.InputError, match="no single one"):
        detkit.check(path, split="other")


def test_csv_is_read_past_its_faults():
    rows = ["a.jpg,cat,1,x,9,9", "a.jpg,cat,1,1,9,9,9", "a.jpg,cat,1,,9,9", "a.jpg,cat,9,1,1,9"]
    write("labels.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    found = [(each.kind, each.line) for each in detkit.check("labels.csv").findings]
    assert found == [("malformed", 2), ("malformed", 3), ("malformed", 4), ("empty", 5)]


def test_labelme_and_cvat_are_read_past_their_faults():
    shapes = [{"label": "cat", "points": each} for each in ([[1, 1]], [[5, 5], [5, 9], [5, 7]])]
    write("me/a.json", json.dumps({"shapes": shapes}))
    write("me/b.json", "{")
    expected = [("empty", "a.json", 1), ("malformed", "a.json", 0), ("malformed", "b.json", None)]
    assert places(detkit.check("me").findings) == expected
    boxes = "".join(f'<box label="cat" xtl="{x}" ytl="1" xbr="9" ybr="9"/>' for x in ("x", 9))
    write(
        "c.xml", f'<annotations><version>1.1</version><image name="a">{boxes}</image></annotations>'
    )
    assert places(detkit.check("c.xml").findings) == [
        ("empty", "c.xml", 1),
        ("malformed", "c.xml", 0),
    ]


def test_what_cannot_be_read_is_a_finding_that_fails_every_gate(cli):
    plant_coco()
    path = Path("set/annotations/train.json")
    path.write_text(path.read_text()[:-300])
    check = detkit.check("set")
    assert [(each.kind, each.split) for each in check.findings][:1] == [("unchecked", "train")]
    assert [each.name for each in check.splits] == ["val"]
    assert cli("check", "set", "--fail-on", "tiny").status == 1


def test_stacked_boxes_are_those_of_every_pair():
    rng = np.random.default_rng(1)
    corners = rng.uniform(0, 300, (40, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 200, (40, 2))]).repeat(2, axis=0)
    boxes += rng.normal(0, 1, boxes.shape)
    ious = detkit.box_iou(boxes, boxes)
    expected = [f"row {b}" for a, b in combinations(range(80), 2) if ious[a, b] > 0.95]
    found = detkit.check(detkit.GroundTruth(boxes)).findings
    assert [each.where for each in found if each.kind == "duplicate"] == expected
    assert 5 < len(expected) < 40
    assert detkit.check(detkit.GroundTruth([SOUND] * 3000)).counts == {"duplicate": 2999}


@pytest.mark.parametrize(
    ("usual", "other", "count"),
    [
        *(("person", each, 1) for each in ("Person", "persons", "persno", "persn", "perrson")),
        *(("café", "cafe", 1), ("hot dog", "hot-dog", 1), ("horse", "house", 0)),
        *(("cat", "cart", 0), ("class 1", "class 11", 0), ("1.5", "15", 0)),
    ],
)
def test_spellings(usual, other, count):
    truth = detkit.GroundTruth([SOUND] * 3, [usual, usual, other], [1, 2, 3])
    assert [each.class_name for each in detkit.check(truth).findings] == [other] * count


def test_real_photos_leak_when_resized_or_saved_again_but_not_when_only_similar(shared):
    photos = sorted((shared / "corpus/photos_coco/images").iterdir())[:8]
    for index, path in enumerate(photos):
        photo = Image.open(path).convert("RGB")
        width, height = photo.size
        changed = photo.copy()
        changed.paste("magenta", (100, 100, 140, 140))
        own = {
            f"train/{index}.jpg": photo,
            f"val/copy{index}a.jpg": photo.resize((width // 3, height // 3)),
            f"val/copy{index}b.webp": photo.resize((320, 320)),
            f"val/{index}changed.jpg": changed,
            f"val/{index}moved.jpg": photo.crop((width // 10, 0, width, height)),
        }
        for name, each in own.items():
            write(Path("labels", name).with_suffix(".txt"), "0 .5 .5 .2 .2")
            Path("images", name).parent.mkdir(parents=True, exist_ok=True)
            each.save(Path("images", name), quality=50)
    found = [(each.image, each.other.image) for each in detkit.check(".").findings]
    assert found == [(f"copy{index}{end}", str(index)) for index in range(8) for end in "ab"]


def test_copies_are_found_among_frames_of_one_scene():
    rng = np.random.default_rng(2)
    frames = np.repeat(
        rng.integers(256, size=(1, leaks.SIDE, leaks.SIDE, 3), dtype=np.uint8), 2000, 0
    )
    for _ in range(4):
        frames[np.arange(2000), *rng.integers(leaks.SIDE, size=(2, 2000))] ^= 128
    assert leaks.copies(frames[990:], frames[:1000]) == [(each, 990 + each) for each in range(10)]


def test_a_leak_without_photos_needs_the_same_name_and_boxes():
    for name, x in (("train/a", 0.5), ("val/a", 0.5), ("train/b", 0.5), ("val/b", 0.4)):
        write(f"labels/{name}.txt", f"0 {x} .5 .2 .2")
    assert places(detkit.check("labels").findings) == [("leak", "a.txt", None)]


def test_clean_data_has_no_findings(shared):
    check = detkit.check(shared / "corpus/photos_coco/instances.json")
    (split,) = check.splits
    assert (check.findings, split.images, split.photos, split.objects) == ([], 20, 20, 130)
    assert sum(split.classes.values()) == sum(split.sizes.values()) == 130
    assert sum(split.objects_per_image.values()) == 20
    for name in ("voc", "yolo", "labelme", "cvat.xml", "coco_v2.json", "openimages.csv"):
        assert detkit.check(shared / "corpus/multiformat_voc100/gt" / name).findings == []


def test_the_command_gates_only_when_asked_and_exports(cli):
    expected = plant_yolo()
    data = cli("check", "set/data.yaml", "--json", "-o", "faults.csv").json
    rows = list(csv.DictReader(io.StringIO(Path("faults.csv").read_text())))
    assert len(data["findings"]) == len(rows) == len(expected)
    assert set(data["counts"]) == set(KINDS) - {"unchecked", "id", "size"}
    assert "set/labels/train/train0.txt: line 2" in cli("check", "set").out
    gates = [
        cli("check", "set", "--fail-on", each).status for each in ("any", "id,leak", "id", "x")
    ]
    assert gates == [1, 1, 0, 2]
    assert "no such file" in cli("check", "absent").error


def test_the_page_has_pictures_and_names_stay_text(cli):
    plant_yolo()
    write("set/data.yaml", "train: images/train\nval: images/val\nnames: ['<b>x</b>', '猫', c]")
    assert cli("check", "set", "--report", "page.html").status == 0
    page = Path("page.html").read_text("utf-8")
    assert "<b>x</b>" not in page
    assert "&lt;b&gt;x" in page
    assert "猫" in page
    assert page.partition('class="cards leak"')[2].partition("</figure>")[0].count("<use") == 2


@pytest.mark.parametrize("path", ["set", "set/data.yaml"])
@pytest.mark.parametrize("absent", ["train", "val"])
def test_a_split_that_is_not_there_leaves_the_others_checked(path, absent, cli):
    write("set/data.yaml", "train: images/train\nval: images/val\ntest: images/test\nnames: [a]")
    present = sorted({"train", "val", "test"} - {absent})
    for split in present:
        write(f"set/labels/{split}/{split}.txt", "")
        Path("set/images", split).mkdir(parents=True)
        Image.new("L", (9, 9), 40 * len(split)).save(f"set/images/{split}/{split}.png")
    data = cli("check", path, "--json", "--report", "page.html").json
    assert [(each["kind"], each["split"]) for each in data["findings"]] == [("unchecked", absent)]
    assert sorted(each["name"] for each in data["splits"]) == present
