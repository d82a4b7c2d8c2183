"""No file, split or name is dropped, mixed in or guessed at."""

import os
import pickle
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError, read_detections, read_truth
from label_files import TRUTHS, coco, counts, photo, put, results, scattered

pytestmark = pytest.mark.usefixtures("here")
ROW, VOC = TRUTHS["yolo"][1], TRUTHS["voc"][1]
HEADER = "filename,class,xmin,ymin,xmax,ymax"


@pytest.mark.parametrize(
    "layout", ["{}/labels/a{}.txt", "labels/{}/a{}.txt", "{}/a{}.xml", "obj_{}_data/a{}.txt"]
)
def test_one_split_is_read(layout):
    for split, count in (("train", 3), ("valid", 2), ("test", 1)):
        for index in range(count):
            put(
                "set/" + layout.format(split, f"{index}{split[1]}"), VOC if "xml" in layout else ROW
            )
    for source in ("set", shutil.make_archive("export", "zip", "set")):
        sizes = [
            len(read_truth(source, split=each)) for each in (None, "val", "train", "TEST", "all")
        ]
        assert sizes == [2, 2, 3, 1, 6]
        assert "(not " in read_truth(source).origin.description


def test_a_split_that_is_not_there_is_not_replaced():
    put("set/train/a.txt", ROW)
    assert len(read_truth("set")) == 1
    with pytest.raises(InputError, match="no split 'val'"):
        read_truth("set", split="val")
    put("set/test/b.txt", ROW)
    with pytest.raises(InputError, match="'test', 'train'.*split="):
        read_truth("set")
    put("set/val/c.txt", ROW), put("set/d.txt", ROW)
    with pytest.raises(InputError, match="leave out 'd.txt'"):
        read_truth("set")


def test_splits_as_files_or_as_a_column():
    for split, count in (("train2017", 3), ("val2017", 1)):
        put(f"set/annotations/instances_{split}.json", coco(scattered(count)))
    assert [len(read_truth("set", split=each)) for each in (None, "train")] == [2, 6]
    put("a.csv", f"{HEADER},split\na,cat,1,1,5,5,train\nb,cat,1,1,5,5,val\n")
    assert read_truth("a.csv").all_image_ids.tolist() == ["b"]


def test_a_class_folder_called_train_is_no_split():
    put("set/train/a.xml", VOC), put("set/bus/b.xml", VOC)
    assert len(read_truth("set")) == 2


def test_two_kinds_of_label_need_a_choice():
    put("set/a.txt", ROW), put("set/b.txt", ROW), put("set/deeper/c.xml", VOC)
    with pytest.raises(InputError, match=r"yolo \(2 .txt files\) and voc \(1 .xml file\).*format="):
        read_truth("set")
    assert "deeper/c.xml" in read_truth("set", format="yolo").origin.description
    put("set/deeper/c.xml", "<settings/>")
    assert "deeper/c.xml" in read_truth("set").warnings[0]


def test_files_of_one_name_in_two_folders_are_two_images():
    put("set/monday/a.xml", VOC), put("set/tuesday/a.xml", VOC)
    put("run/tuesday/a.txt", "cat .9 10 20 60 45")
    put("run/monday/a.txt", "cat .9 100 20 160 45")
    assert counts("set", "run") == (1, 1, 1)
    with pytest.raises(InputError, match="several of that name"):
        counts("set", "run/monday")
    with pytest.raises(InputError, match="would all be"):
        counts("set/monday", "run")


@pytest.mark.parametrize(
    ("entries", "count"),
    [
        ("val: images/val", 2),
        ("validation: images/val/x", 1),
        ("path: /content/gone\nval: images/val", 2),
        ("val: C:\\\\data\\\\set\\\\images\\\\val", 2),
        ("val: [images/val/x, images/train]", 2),
        ("val: val.txt", 1),
        ("Train: val.txt", 1),
        ("train: images/train\nval: ../images/val\ntest:", 2),
    ],
)
def test_every_form_of_data_yaml(entries, count):
    for name in ("val/a", "val/x/b", "train/c"):
        photo(f"set/images/{name}.jpg"), put(f"set/labels/{name}.txt", ROW)
    (
        put("set/val.txt", "data/images/val/x/b.jpg\n"),
        put("set/data.yaml", f"{entries}\nnc: 1\nnames: [cat]"),
    )
    for source in ("set/data.yaml", "set", shutil.make_archive("a", "zip", ".", "set")):
        truth = read_truth(source)
        assert (len(truth), len(truth.all_image_ids), truth.is_normalized) == (count, count, False)


def test_darknet_s_own_split():
    for stem in "ab":
        photo(f"data/obj/{stem}.jpg"), put(f"data/obj/{stem}.txt", ROW)
    put("data/obj.data", "train = data/train.txt\nvalid = data/test.txt\nnames = data/obj.names")
    put("data/train.txt", "data/obj/a.jpg"), put("data/test.txt", "/home/me/darknet/data/obj/b.jpg")
    put("data/obj.names", "cat\n")
    truth = read_truth("data")
    assert (truth.all_image_ids.tolist(), truth.class_names) == (["b"], {0: "cat"})


def test_lists_of_names_must_be_clear():
    put("set/x/a.txt", ROW), put("set/x/classes.txt", "cat\ndog"), put("set/y/b.txt", ROW)
    put("set/y/classes.txt", "dog\ncat")
    with pytest.raises(InputError, match="number the classes differently"):
        read_truth("set")
    with pytest.raises(InputError, match="after 'cat' is blank"):
        read_truth("set/x", names=put("names.txt", "cat\n\ndog\nowl"))
    with pytest.raises(InputError, match="nc is 2, but there are 1"):
        read_truth("set/x", names=put("a.yaml", "nc: 2\nnames: [cat dog]"))


POINTS = " .15 .3 {0} .2 .35 {0} .12 .25 {0} .25 .4 {0} .2 .22 {0} .1 .4 {0}"


@pytest.mark.parametrize("ending", [" .9", " .9 7"])
@pytest.mark.parametrize(
    ("label", "predicted", "declared", "iou_type"),
    [
        ("", "", "", "bbox"),
        (POINTS.format(2), POINTS.format(0.8), "kpt_shape: [6, 3]", "keypoints"),
        (POINTS.format(2), POINTS.format(0.8), "", "keypoints"),
        (POINTS.format(""), POINTS.format(""), "kpt_shape: [6, 2]", "keypoints"),
        ("", POINTS.format(0.8), "", "bbox"),
        (" .9 .9", " .9 .9", "", "segm"),
        (" .9 .8 .8 .9", " .9 .8 .8 .9", "", "obb"),
    ],
)
def test_every_form_of_save_txt(label, predicted, declared, iou_type, ending):
    photo("images/p1.jpg"), put("labels/p1.txt", ROW.strip() + label)
    put("data.yaml", f"val: images\nnames: [cat]\n{declared}")
    put("run/p1.txt", ROW.strip() + predicted + ending)
    truth = read_truth("data.yaml")
    found = read_detections("run", truth)
    np.testing.assert_allclose(found.xyxy, truth.xyxy)
    assert found.scores.tolist() == [0.9]
    assert {"keypoints": found.keypoints, "segm": found.masks, "obb": found.polygons}.get(
        iou_type, 1
    ) is not None
    for without_score in ("", " 7"):
        with pytest.raises(InputError, match="save_conf"):
            read_detections(put("bare/p1.txt", ROW.strip() + predicted + without_score), truth)


def test_points_that_could_be_a_polygon_or_a_pose():
    put("labels/a.txt", "0 .8 .8 .1 .1 .78 .8 .82 .81 .8 .77")
    with pytest.raises(InputError, match=r"kpt_shape: \[2, 3\] or \[3, 2\]"):
        read_truth("labels")
    assert read_truth("labels", names=put("a.yaml", "kpt_shape: [3, 2]")).keypoints.shape == (
        1,
        3,
        3,
    )
    assert read_truth("labels", iou_type="segm").keypoints is None


def test_columns_that_tell_images_or_classes_apart():
    put("a.csv", f"{HEADER},frame\nv.mp4,cat,0,0,9,9,1\nv.mp4,cat,50,0,59,9,2\n")
    put("b.csv", f"{HEADER},frame,score\nv.mp4,cat,0,0,9,9,2,.9\n")
    assert counts("a.csv", "b.csv") == (0, 1, 2)
    with pytest.raises(InputError, match="no image 'w.mp4/000002'"):
        counts("a.csv", put("c.csv", Path("b.csv").read_text().replace("v.mp4", "w.mp4")))
    put("d.csv", f"{HEADER},label\na,animal,0,0,9,9,cat\na,animal,1,0,9,9,dog\n")
    with pytest.raises(InputError, match="class_field="):
        read_truth("d.csv")
    assert read_truth("d.csv", class_field="Label").classes.tolist() == ["cat", "dog"]
    with pytest.raises(InputError, match="'angle' does not say"):
        read_truth(put("e.csv", f"{HEADER},angle\na,cat,0,0,9,9,30\n"))


def test_ids_that_are_also_stems():
    boxes, stems = scattered(12), sorted(range(1, 13), key=str)
    put("gt.json", coco(boxes, file_names=[f"{stem}.jpg" for stem in stems]))
    assert counts("gt.json", put("ids.json", results(boxes))) == (24, 0, 0)
    put("stems.json", results([(stems[image - 1], *rest) for image, *rest in boxes]))
    with pytest.raises(InputError, match="stem.*join_images='name'"):
        counts("gt.json", "stems.json")
    assert counts("gt.json", "stems.json", join_images="name") == (24, 0, 0)


def test_class_names_decide():
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9]]

    def hits(labels, predicted, **declared):
        tables = GroundTruth(boxes, labels, **declared), Detections(boxes, [1] * 3, predicted)
        return detkit.evaluate(*tables, check_conventions=False).counts().tp

    assert hits(["café", "a b", "x"], ["cafe\u0301", "a\u00a0 b", "X"]) == 3
    assert hits(["a", "A", "b"], ["A", "a", "b"]) == 1
    assert hits(["a", "A", "b"], ["a", "a", "b"], class_names=["a", "A", "b"]) == 2
    for sides in ((["a", "A", "b"], ["a", "a", "b"]), (["a", "a", "b"], ["a", "A", "b"])):
        with pytest.raises(InputError, match="letter case"):
            hits(*sides)
    put("a.csv", f"{HEADER}\np,cat,0,0,9,9\np,Cat,20,0,29,9\n")
    assert read_truth("a.csv", names=["cat"]).classes.tolist() == ["cat", "cat"]


def test_classes_that_are_called_by_digits():
    put("gt.json", coco([(1, 1, [0, 0, 9, 9]), (1, 2, [20, 0, 9, 9])], names=["0", "1"]))
    rows = ["p1,0,0,0,9,9,.9", "p1,1,20,0,29,9,.9"]
    assert counts("gt.json", put("a.csv", "\n".join([f"{HEADER},score", *rows]))) == (2, 0, 0)
    with pytest.raises(InputError, match="ids, or its names"):
        counts("gt.json", put("a.csv", f"{HEADER},score\n{rows[1]}"))


def test_ids_that_two_things_share():
    data = coco(scattered(2), names=["cat", "dog"])
    for key, message in (("images", "'p1.jpg' and 'p2.jpg'"), ("categories", "'cat' and 'dog'")):
        with pytest.raises(InputError, match=f"{message} have the same id"):
            read_truth(put("a.json", data | {key: [each | {"id": 1} for each in data[key]]}))


def test_a_slice_has_only_its_own_rows():
    truth = read_truth(put("a.json", coco(scattered(1500), segmentation=[[1, 1, 60, 1, 1, 60]])))
    Path("a.json").unlink()
    for _ in range(2):  # before and after the masks are decoded
        part = pickle.loads(content := pickle.dumps(truth.for_image(7)))
        assert len(content) < 6000
        assert part.masks.areas.tolist() == truth.masks.areas[:2].tolist()


def test_a_long_name_widens_no_other_row():
    long = "x" * 50_000
    rows = [f"p{row}.jpg,cat,1,1,5,5,.9" for row in range(3000)]
    put("a.csv", "\n".join([f"{HEADER},score", *rows, f"{long}.jpg,{long},1,1,5,5,.9"]))
    assert counts("a.csv", "a.csv") == (3001, 0, 0)
    tracemalloc.start()
    detkit.summary(detkit.evaluate("a.csv", "a.csv"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.txt", "a.xml", "data.yaml", "a.parquet"])
def test_limits_are_checked_before_reading(name):
    os.truncate(put(f"set/{name}", "names"), 5 << 30)
    for path in ("set", f"set/{name}"):
        with pytest.raises(InputError, match="the limit is"):
            read_truth(path)


def test_what_is_no_ordinary_folder_or_archive():
    put("set/a.txt", ROW), Path("set/again").symlink_to("."), os.mkfifo("pipe.txt")
    assert len(read_truth("set")) == 1
    with pytest.raises(InputError, match="not an ordinary file"):
        read_truth("pipe.txt")
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("set\\é.txt", ROW), archive.writestr("__MACOSX/set/._a.txt", "\0")
    assert read_truth("a.zip").all_image_ids.tolist() == ["é"]
    with pytest.raises(InputError, match="archive cannot be read"):
        read_truth(put("b.zip", Path("a.zip").read_bytes().replace(b"0.325", b"0.326")))


def test_a_named_split_is_never_the_whole_set(monkeypatch):
    Path("my/data").mkdir(parents=True), monkeypatch.chdir("my/data")  # pytest's is called test_...
    put("set/a.txt", ROW), put("a.csv", f"{HEADER}\na,cat,1,1,5,5\n")
    put("gt.json", coco(scattered(1))), put("instances_val2017.json", coco(scattered(1)))
    for source in ("set", "a.csv", "gt.json", "instances_val2017.json"):
        with pytest.raises(InputError, match="no split 'test'"):
            read_truth(source, split="test")
    assert len(read_truth("instances_val2017.json", split="val")) == 2


def test_a_voc_image_set_is_a_split():
    for stem, split in zip("abc", ("train", "val", "cat_val"), strict=True):
        put(f"set/Annotations/{stem}.xml", VOC), put(f"set/ImageSets/Main/{split}.txt", stem)
    for source in ("set", "set/Annotations", shutil.make_archive("export", "zip", "set")):
        assert read_truth(source, split="val").all_image_ids.tolist() == ["b"]
        assert len(read_truth(source)) == 3
    put("set/ImageSets/Main/val.txt", "b\ngone")
    with pytest.raises(InputError, match="without an XML file: 'gone'"):
        read_truth("set", split="val")


def test_the_oldest_run_is_not_taken_for_the_split():
    for name in ("val", "val2"):
        put(f"runs/{name}/labels/a.txt", ROW.strip() + " .9"), put(f"set/{name}/{name}.txt", ROW)
    with pytest.raises(InputError, match="'val', 'val2'.*one run"):
        read_detections("runs")
    with pytest.raises(InputError, match="'val', 'val2'.*split="):
        read_truth("set")
    assert len(read_truth("set", split="val")) == 1


@pytest.mark.parametrize("other", ["", "Validation"])
def test_rows_that_may_be_of_the_split_need_a_choice(other):
    put("a.csv", f"{HEADER},split\na,cat,1,1,5,5,val\nb,cat,1,1,5,5,{other}\n")
    with pytest.raises(InputError, match="split="):
        read_truth("a.csv")
    assert [len(read_truth("a.csv", split=each)) for each in ("val", "all")] == [1, 2]


@pytest.mark.parametrize("stem", ["classes", "labels"])
def test_an_image_called_like_a_list_of_names(stem):
    photo(f"set/images/val/{stem}.jpg"), put(f"set/labels/val/{stem}.txt", ROW)
    put("set/data.yaml", "val: images/val\nnames: [cat]")
    for source in ("set", "set/labels/val"):
        truth = read_truth(source)
        assert (len(truth), truth.class_names) == (1, {0: "cat"})


def test_an_archive_among_the_labels_is_named():
    put("more/b.txt", ROW), put("set/a.txt", ROW), shutil.make_archive("set/more", "zip", "more")
    assert "more.zip" in read_truth("set").warnings[0]


def test_voc_objects_within_another_element():
    wrapped = VOC.replace("<object>", "<all><object>").replace("</object>", "</object></all>")
    assert wrapped != VOC
    assert len(read_truth(put("a.xml", wrapped))) == 1


def test_a_folder_column_and_a_repeated_class_column():
    put("a.csv", f"folder,{HEADER}\nx,a.jpg,cat,1,1,5,5\ny,a.jpg,cat,1,1,5,5\n")
    assert len(read_truth("a.csv").all_image_ids) == 2
    with pytest.raises(InputError, match="could each be the class"):
        read_truth(put("b.csv", f"{HEADER},class\na,pet,1,1,5,5,cat\na,pet,2,1,5,5,dog\n"))


def test_another_split_or_image_does_not_stand_in():
    put("set/labels/train/a.txt", ROW), put("set/data.yaml", "val: images/val\nnames: [cat]")
    with pytest.raises(InputError, match="no split 'val'"):
        read_truth("set")
    boxes = scattered(1)
    put("gt.json", coco(boxes)), put("dt.json", results(boxes, file_name="zebra.jpg"))
    with pytest.raises(InputError, match="'zebra.jpg'.*join_images='id'"):
        counts("gt.json", "dt.json")
    assert counts("gt.json", "dt.json", join_images="id") == (2, 0, 0)


def test_names_that_only_look_like_companions():
    put("set/planes/a.txt", ROW), put("set/cars/b.txt", ROW), put("set/cars/test.txt", "")
    assert sorted(read_truth("set").all_image_ids.tolist()) == ["a", "b", "test"]


def test_cells_that_would_be_misread():
    assert not read_truth(
        put("a.csv", f"{HEADER},width,height\na,cat,5,5,45,55,40,50")
    ).image_shapes.any()
    assert read_truth(put("a.csv", f"{HEADER}\n./a,007,1,1,5,5\na,7,1,1,5,5")).classes.tolist() == [
        "007",
        "7",
    ]
    with pytest.raises(InputError, match="line 2: a later row"):
        read_truth(put("a.csv", f"{HEADER},width,height\na,c,1,1,5,5,90,90\na,c,1,1,5,5,91,90"))
    with pytest.raises(InputError, match="line 2: expected a number between"):
        read_truth(put("gt.txt", "1,1,5,5,9,9,1,1,1\n1,1,,5,9,9,1,1,1"))
