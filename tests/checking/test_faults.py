"""Faults that could hide, be reported twice or stop the check of the rest."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import detkit

pytestmark = pytest.mark.usefixtures("here")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def photos(*paths):
    for seed, path in enumerate(paths):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((200, 100)).save(path)


def coco(path, names, changes=({},), classes=((1, "cat"),)):
    images = [
        {"id": key, "file_name": name, "width": 200, "height": 100}
        for key, name in enumerate(names)
    ]
    records = [
        {"id": key, "image_id": 0, "category_id": classes[0][0], "bbox": [9 * key, len(path), 9, 9]}
        | change
        for key, change in enumerate(changes)
    ]
    categories = [{"id": key, "name": name} for key, name in classes]
    write(path, json.dumps({"images": images, "annotations": records, "categories": categories}))


def found(path, *fields, **options):
    findings = detkit.check(path, **options).findings
    return [(each.kind, *(getattr(each, field) for field in fields)) for each in findings]


def test_a_declared_split_without_photos(cli):
    write("set/data.yaml", "val: images/val\nnames: [a]")
    write("set/labels/val/a.txt", "0 .5 .5 .2 .2")
    assert found("set/data.yaml", "image") == [("no-image", "a")]
    assert cli("check", "set/data.yaml", "--fail-on", "any").status == 1


@pytest.mark.parametrize("options", [{}, {"photos": "set"}, {"photos": "set/train"}])
@pytest.mark.parametrize("name", ["a.jpg", "other.jpg"])
def test_a_split_does_not_take_the_photos_of_another(name, options):
    coco("set/annotations/train.json", ["a.jpg"])
    coco("set/annotations/val.json", [name])
    photos("set/train/a.jpg")
    assert found("set", "split", "image", **options) == [("no-image", "val", name)]
    assert detkit.check("set", **options).failures("unreadable")


def test_splits_may_share_a_folder():
    coco("set/annotations/train.json", ["a.jpg"])
    coco("set/annotations/val.json", ["b.jpg", "c.jpg", "a.jpg"])
    photos("train/a.jpg", "train/b.jpg", "train/c.jpg")
    assert found("set", "image", photos="train") == [("leak", "a.jpg")]
    coco("set/annotations/val.json", ["train/a.jpg"])
    coco("set/annotations/train.json", ["a.jpg", "b.jpg", "c.jpg"])
    assert found("set", "image", photos="train") == [("leak", "train/a.jpg")]


def test_a_gate_on_photos_fails_without_them(cli):
    coco("a.json", ["a.jpg"])
    gates = "leak", "no-image", "no-labels", "unreadable", "any,size", "empty", "any"
    assert [cli("check", "a.json", "--fail-on", each).status for each in gates] == [1] * 5 + [0] * 2
    photos("images/a.jpg")
    assert not detkit.check("a.json").failures(gates[:4])


@pytest.mark.parametrize(
    ("classes", "names"),
    [([(1, "dog"), (2, "cat")], ["dog", "cat"]), ([(3, "cat")], ["cat"]), ([(2, "dog")], [])],
)
def test_class_ids_agree_between_splits(classes, names):
    coco("set/train.json", ["a.jpg"], classes=[(1, "cat"), (2, "dog")])
    coco("set/val.json", ["b.jpg"], classes=classes)
    assert found("set", "split", "class_name") == [("class", "val", name) for name in names]


def test_every_bad_shape_has_its_record():
    size = [100, 200]
    sound = [[[1, 1, 5, 1, 5, 5]], {"size": size, "counts": [5, 19995]}, [], None]
    bad = [
        *([[1, 2, 3]], [[1, "x", 3, 4, 5, 6]], [[1, 1, 5, 1, 5, 1e30]], "text"),
        *({"size": size, "counts": each} for each in ([5, 5], "55", None)),
    ]
    small = {"size": [10, 20], "counts": [200]}
    coco("a.json", ["a.jpg"], [{}, *({"segmentation": each} for each in (*sound, *bad, small))])
    assert found("a.json", "record") == [*(("malformed", at) for at in range(5, 12)), ("size", 12)]
    points = [[1, 1, 2] * 3, [1, 1, 2] * 2, [1, "x", 2], [], [1, 1, 2] * 2, [1, 1]]
    coco("a.json", ["a.jpg"], [{"keypoints": each} for each in points])
    assert found("a.json", "record") == [("malformed", at) for at in (0, 2, 5)]


def test_a_crowd_is_no_duplicate_of_an_object():
    coco("a.json", ["a.jpg"], [{"bbox": [1, 1, 50, 50], "iscrowd": each} for each in (0, 1, 1)])
    (finding,) = detkit.check("a.json").findings
    assert (finding.kind, finding.record, finding.other.record) == ("duplicate", 2, 1)


def test_retinanet_lines():
    ends = ["1,1,9,9,cat", "1,1,30,30,cat", "1,1,9,9,cat,extra", "9,1,1,9,cat", "1,1,60,60,cat"]
    write("a.csv", "\n".join(f"a.jpg,{each}" for each in ends))
    assert found("a.csv", "line", format="retinanet") == [("malformed", 3), ("empty", 4)]
    with pytest.raises(detkit.InputError, match="line 3 has more cells"):
        detkit.read_truth("a.csv", format="retinanet")


@pytest.mark.parametrize(
    "bad", ["a.jpg,1,300,100,0", "a.jpg,1,200,100,maybe", "a.jpg,2,200,100,0", "b.jpg,2,-5,100,0"]
)
def test_csv_rows_that_disagree_leave_the_rest_checked(bad):
    rows = [f"{bad},1,1,9,9", "a.jpg,1,200,100,0,5,5,50,50", "a.jpg,1,200,100,0,9,1,1,9"]
    header = "class,filename,image_id,width,height,difficult,xmin,ymin,xmax,ymax"
    write("a.csv", "\n".join([header, *(f"cat,{each}" for each in rows)]))
    assert found("a.csv", "line") == [("malformed", 2), ("empty", 4)]


def test_a_csv_fault_is_reported_once():
    rows = ["a.jpg,cat,1,1,9,9,train", "b.jpg,cat,1,1,9,9,val,7", "b.jpg,cat,x,1,9,9,val"]
    rows.append("b.jpg,cat,1,1,9,9,val")
    write("a.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax,split", *rows]))
    assert found("a.csv", "line", "split") == [("malformed", 3, None), ("malformed", 4, "val")]


@pytest.mark.parametrize("width", ["x", "-5"])
def test_a_bad_size_in_cvat_leaves_the_boxes_checked(width):
    image = f'<image name="a" width="{width}"><box label="a" xtl="9" ytl="1" xbr="9" ybr="9"/>'
    write("a.xml", f"<annotations><version>1.1</version>{image}</image></annotations>")
    assert found("a.xml") == [("empty",), ("size",)]


def test_labelme_keeps_the_good_shapes_and_the_photo():
    shape = {"label": "cat", "points": [[1, 1], [30, 30]], "shape_type": "rectangle"}
    shapes = [shape, shape | {"points": "x"}, None, shape]
    write("set/a.json", json.dumps({"shapes": shapes, "imageWidth": "x"}))
    write("set/b.json", '{"shapes": [')
    photos("set/a.jpg", "set/b.jpg")
    malformed = [("malformed", each) for each in (1, 2, None)]
    assert found("set", "record") == [*malformed, ("duplicate", 3), ("size", None)]


@pytest.mark.parametrize("first", ["cam1/1.jpg", "cam2/1.jpg"])
def test_a_photo_of_the_same_name_in_another_folder_is_not_taken(first):
    coco("a.json", [first, "cam1/2.jpg"])
    photos(f"all/{first}", "all/cam2/2.jpg")
    assert ("no-image", "cam1/2.jpg") in found("a.json", "image", photos="all")


def test_lists_that_span_folders_and_repeat_images():
    photos("set/train/images/a.jpg", "set/valid/images/a.jpg")
    for split in ("train", "valid"):
        write(f"set/{split}/labels/a.txt", "0 .5 .5 .2 .2")
    write("set/data.yaml", "train: one.txt\nval: two.txt\nnames: [car, bus, car]")
    write("set/one.txt", "./train/images/a.jpg\n\n" + "./train/images/gone.jpg\n" * 2)
    write("set/two.txt", "./train/images/a.jpg\n./valid/images/a.jpg")
    expected = [("leak", None), ("id", 4), ("spelling", None), ("no-image", None)]
    assert found("set/data.yaml", "line") == expected


def test_an_image_twice_in_a_voc_list():
    write("set/Annotations/a.xml", "<annotation></annotation>")
    write("set/ImageSets/Main/test.txt", "a\na")
    assert found("set", "file") == [("id", "set/ImageSets/Main/test.txt")]


def test_a_file_in_no_split_is_reported_once():
    for name in ("train", "val", "whole"):
        coco(f"set/{name}.json", [f"{name}.jpg"])
    assert found("set", "file") == [("unchecked", "set/whole.json")]


@pytest.mark.parametrize("size", [(320, 320), (400, 100)])
def test_a_letterboxed_copy_leaks(size):
    coco("set/annotations/train.json", ["a.jpg"])
    coco("set/annotations/val.json", ["b.jpg"])
    photos("set/train/a.jpg", "set/val/b.jpg")
    ImageOps.pad(Image.open("set/train/a.jpg"), size, color=(114, 114, 114)).save("set/val/b.jpg")
    assert found("set") == [("leak",), ("size",)]
