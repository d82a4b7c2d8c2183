import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit import (
    Counts,
    Detections,
    GroundTruth,
    InputError,
    evaluate,
    read_detections,
    read_truth,
)
from scenes import coco_scene, save, with_shapes

IMAGE, LABEL, BOX = "rue d'été", "feu tricolore é", [10, 20, 60, 45]
VOC = f"""<annotation>
<object><name>{LABEL}</name>
<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>60</xmax><ymax>45</ymax></bndbox></object>
</annotation>"""
CVAT = f"""<annotations>
<image name="a/{IMAGE}.png"><box label="{LABEL}" xtl="10" ytl="20" xbr="60" ybr="45"/></image>
</annotations>"""
SHAPE = {"label": LABEL, "points": [[60, 45], [10, 20]], "shape_type": "rectangle"}
RECORD = {"image_id": 4, "category_id": 9, "bbox": [10, 20, 50, 25], "score": 0.9}
COCO = {
    "images": [{"id": 4, "file_name": f"{IMAGE}.jpg"}],
    "categories": [{"id": 9, "name": LABEL}],
    "annotations": [RECORD],
}
TRUTHS = {
    "voc": (f"{IMAGE}.xml", VOC),
    "cvat": ("all.xml", CVAT),
    "labelme": (f"{IMAGE}.json", json.dumps({"shapes": [SHAPE]}, indent=1)),
    "coco": ("all.json", json.dumps(COCO, indent=1)),
    "yolo": (f"{IMAGE}.txt", "0 0.35 0.65 0.5 0.5\n"),
    "polygon": (f"{IMAGE}.txt", "0 0.1 0.4 0.6 0.4 0.3 0.9\n"),
    "dota": (f"{IMAGE}.txt", f"gsd:0.1\n10 20 60 20 60 45 10 45 {LABEL} 0\n"),
    "text": (f"{IMAGE}.txt", f"{LABEL} 10 20 60 45\n"),
    "csv": ("all.csv", f"filename,class,xmin,ymin,xmax,ymax\n{IMAGE}.jpg,{LABEL},10.0,20,60,45\n"),
}
FOUNDS = {
    "coco": TRUTHS["coco"],
    "yolo": (f"{IMAGE}.txt", "0 0.35 0.65 0.5 0.5 0.9\n"),
    "text": (f"{IMAGE}.txt", f"{LABEL} 0.9 10 20 60 45\n"),
    "per-class": (f"comp4_det_test_{LABEL}.txt", f"{IMAGE} 0.9 10 20 60 45\n"),
    "csv": (
        "all.csv",
        f"image,label,confidence,x,y,width,height\n{IMAGE},{LABEL},0.9,10,20,50,25\n",
    ),
}


def untidy(name, text):
    stem, suffix = name.rsplit(".", 1)
    if suffix == "csv":
        header, row = (
            text.replace(",", ";").replace(".0;", ",0;").replace("0.9", "0,9").splitlines()
        )
        text = f"My export\n\n{header.upper()}\n;;\n{row}\n"
    elif suffix == "txt":
        text = text.replace(" ", " \t")
    return f"{stem}.{suffix.upper()}", "\ufeff" + f"\n{text}\n".replace("\n", "\r\n\r\n")


def folder_with(path, name, text):
    path.mkdir()
    (path / name).write_bytes(text.encode())
    (path / "classes.txt").write_text(LABEL, "utf-8")
    for stray in (".DS_Store", f"._{name}", "Thumbs.db"):
        (path / stray).write_bytes(b"\0\xff")
    return path


@pytest.mark.parametrize("truth_kind", TRUTHS)
@pytest.mark.parametrize("found_kind", FOUNDS)
@pytest.mark.parametrize("change", [lambda *file: file, untidy], ids=["tidy", "untidy"])
def test_any_truth_goes_with_any_detections(tmp_path, truth_kind, found_kind, change):
    (tmp_path / "sizes.csv").write_text(f"file,width,height\n{IMAGE}.jpg,100,50", "utf-8")
    truth = read_truth(
        folder_with(tmp_path / "a", *change(*TRUTHS[truth_kind])),
        image_sizes=tmp_path / "sizes.csv",
    )
    found = read_detections(
        folder_with(tmp_path / "b", *change(*FOUNDS[found_kind])),
        truth,
        names=[LABEL] if found_kind == "yolo" else None,
    )
    np.testing.assert_allclose([truth.xyxy, found.xyxy], [[BOX], [BOX]])
    result = evaluate(truth, found)
    assert (result.counts(), list(result.class_names.values())) == (Counts(1, 0, 0), [LABEL])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0 .5 .5 .1 .1\n\n0 .5 x .1 .1", "a.txt: line 3, y: 'x' is not a finite number"),
        ("a.txt", "0 .5 .5 .1 .1\n0 .5 .5 .1", "a.txt: line 2: expected a class and four"),
        ("a.txt", "cat 5 5 9 9\ncat 5 5 2 2", "line 2, box: .* box_format='xywh'"),
        ("a.txt", "cat 0.9 5 5 9 9", "comes first"),
        ("a.xml", VOC.replace(">45<", "><"), "a.xml: object 0, ymax"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY x "xx">]><annotation>&x;</annotation>', "entities"),
        ("a.xml", "<annotation>" + "<a>" * 10**5, "nested more than"),
        ("a.csv", "image,class,x,y,w,h\na,b,1,2,3,4\na,b,1,2,,4", "line 3, w: the cell is empty"),
        ("a.csv", 'image,class,x,y,w,h\na,b,"1,200",2,3,4', "thousand"),
        ("a.csv", "image,class,x,y,w,h\na,b,1,5,2,3,4", "more cells"),
        ("a.yaml", "names: " + "[" * 5000, "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_names_its_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_truth(tmp_path / name)


@pytest.mark.parametrize(
    ("labels", "images"), [("labels/val", "images/val"), ("valid/labels", "valid/images")]
)
def test_yolo_layouts(tmp_path, labels, images):
    for folder in (labels, images):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "data.yaml").write_text(
        f"path: /elsewhere\nval: ../{images}\nnames: [no, twin, twin]"
    )
    (tmp_path / labels / "a.txt").write_text("1 .5 .5 .5 .5\n2 .5 .5 1 1\n2 .5 .5 1 1")
    for stem in "ab":
        Image.new("L", (80, 40)).save(tmp_path / images / f"{stem}.png")
    for path in (tmp_path / labels, tmp_path / "data.yaml"):
        truth = read_truth(path)
        assert (truth.all_image_ids.tolist(), truth.xyxy[0].tolist()) == (
            ["a", "b"],
            [20, 10, 60, 30],
        )
        assert truth.class_names == {0: "no", 1: "twin", 2: "twin"}
        assert "a.txt: line 3" in truth.warnings[0]

    def read(*classes):
        records = [
            {"image_id": "b", "category_id": each, "bbox": [0, 0, 5, 5], "score": 1}
            for each in classes
        ]
        return read_detections(save(tmp_path, {}, records)[1], truth).classes.tolist()

    assert read(0, 2) == read(1, 3) == [0, 2]
    with pytest.raises(InputError, match="class_offset=-1"):
        read(1, 2)


def test_yolo_without_sizes_scores_only_fractions(tmp_path):
    truth, found = (
        folder_with(tmp_path / name, *side["yolo"]) for name, side in (("a", TRUTHS), ("b", FOUNDS))
    )
    metrics = evaluate(truth, found).metrics
    assert (metrics["AP"], "APs" in metrics) == (pytest.approx(1), False)
    with pytest.raises(InputError, match="image_sizes="):
        evaluate(truth, Detections([BOX], [1], 0, IMAGE))


@pytest.mark.parametrize(
    ("row", "iou_type"),
    [
        (".1 .1 .9 .2 .5 .9", "segm"),
        (".5 .1 .9 .5 .5 .9 .1 .5", "obb"),
        (".5 .5 .4 .4" + " .4 .6 2" * 17, "keypoints"),
    ],
)
def test_yolo_shapes(tmp_path, row, iou_type):
    truth = folder_with(tmp_path / "labels", "a.txt", f"0 {row}")
    Image.new("L", (80, 40)).save(truth / "a.png")
    found = folder_with(tmp_path / "found", "a.txt", f"0 {row.replace(' 2', ' .9')} 0.8")
    assert evaluate(truth, found, iou_type=iou_type).counts(0.99) == Counts(1, 0, 0)


def test_arrays_archives_and_a_subset(tmp_path, cli):
    dataset, results = coco_scene(0)
    paths = save(tmp_path, dataset, results)
    expected = evaluate(*paths)
    np.save(
        tmp_path / "a.npy",
        [[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in results],
    )
    np.testing.assert_equal(evaluate(paths[0], tmp_path / "a.npy").metrics, expected.metrics)
    archive = shutil.make_archive(
        tmp_path / "voc", "zip", folder_with(tmp_path / "voc", *TRUTHS["voc"])
    )
    assert read_truth(archive).xyxy.tolist() == [BOX]
    ids = expected.image_ids[:3]
    (tmp_path / "list.txt").write_text("".join(f"{each:012} -1\n" for each in ids))
    data = cli("eval", *paths, "--images", tmp_path / "list.txt", "--json").json
    assert (data["images"], data["detections"]) == (3, len(expected.found.for_images(ids)))


def test_conventions_in_python(tmp_path):
    result = evaluate(*save(tmp_path, *coco_scene(3)))
    truth, found = result.truth, result.found
    columns = found.scores, found.classes, found.image_ids
    with pytest.raises(InputError, match="box_format='xywh'"):
        evaluate(truth, Detections(found.xywh, *columns))
    with pytest.raises(InputError, match="box_format='xywh'"):
        evaluate(truth, Detections(found.xywh, *columns, box_format="xyxy"))
    assert evaluate(truth, Detections(found.xyxy[::-1], *columns)).metrics["AP"] < 0.1  # merely bad
    evaluator = detkit.Evaluator(keep_tables=True, check_conventions=False)
    evaluator.update(truth, Detections(found.xywh, *columns))
    assert evaluator.compute().metrics["AP"] < 0.1


@pytest.mark.parametrize("target", ["coco", "csv", "voc", "yolo"])
def test_convert_and_back(tmp_path, cli, target):
    dataset, _ = coco_scene(1)
    dataset["categories"][0]["name"], dataset["images"][0]["file_name"] = "=1+1 <&é", "../../up.jpg"
    source, output = save(tmp_path, dataset, [])[0], tmp_path / "out"
    (tmp_path / "sizes.csv").write_text(
        "name,w,h\nup,320,320\n"
        + "".join(f"{each['id']},320,320\n" for each in dataset["images"][1:])
    )
    warnings = cli("convert", source, output, "--to", target, "--json").json["warnings"]
    assert any("crowds" in each for each in warnings) == (target in ("voc", "yolo"))
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "found.json",
        "out",
        "sizes.csv",
        "truth.json",
    ]
    assert target != "csv" or "'=1+1" in output.read_text("utf-8")

    def rows(table):
        names = [(table.class_names or {}).get(key, key) for key in table.classes.tolist()]
        return sorted(zip(names, table.xyxy.round(6).tolist(), strict=True))

    before, after = read_truth(source), read_truth(output, image_sizes=tmp_path / "sizes.csv")
    assert rows(after) == rows(before[~before.crowd] if target == "yolo" else before)
    assert len(after.all_image_ids) == len(before.all_image_ids)
    assert "--force" in cli("convert", source, output, "--to", target).error
    assert cli("convert", source, output, "--to", target, "--force").status == 0
    assert (
        "source"
        in cli(
            "convert",
            output,
            output,
            "--to",
            target,
            "--force",
            "--image-sizes",
            tmp_path / "sizes.csv",
        ).error
    )


def test_convert_spares_all_that_it_read_and_mixes_no_labels(tmp_path, cli):
    for folder in ("labels/val", "images/val"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "data.yaml").write_text("val: images/val\nnames: [cat]")
    for stem in ("a", "test"):
        (tmp_path / f"labels/val/{stem}.txt").write_text("0 .5 .5 .5 .5")
        Image.new("L", (80, 40)).save(tmp_path / f"images/val/{stem}.png")
    for source, target, kind in [
        ("data.yaml", "labels/val/a.txt", "csv"),
        ("labels/val", ".", "yolo"),
    ]:
        run = cli("convert", tmp_path / source, tmp_path / target, "--to", kind, "--force")
        assert "the source" in run.error
    truth = read_truth(tmp_path / "data.yaml")
    assert len(truth) == 2
    detkit.write_truth(truth, tmp_path / "out", "voc")
    with pytest.raises(InputError, match=r"other labels, 'test\.xml'"):
        detkit.write_truth(GroundTruth([BOX], [0], ["a"]), tmp_path / "out", "voc", overwrite=True)


def test_doubtful_labels(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return read_truth(tmp_path / name)

    assert len(read("a.xml", VOC.replace("object", "Object"))) == 1
    with pytest.raises(InputError, match="a thousand times"):
        read("a.xml", VOC.replace("60", "1,200"))
    rows = "a,cat,1,2,3,4\na,cat,1,2,3,4\na,dog,1,2,3,4"
    (repeated,) = read("a.csv", f"image,class,xmin,ymin,xmax,ymax\n{rows}").warnings
    assert "1 repeated" in repeated
    for rows in ("0 .1 .4 .6 .4 .3 .9", "0 .1 .4 .6 .4 .3 .9\n0 .5 .5 .5 .5"):
        assert "read as boxes" in read("a.txt", rows).warnings[0]


def test_stating_yolo_s_own_box_format_changes_nothing(tmp_path):
    (tmp_path / "a.txt").write_text("0 .3 .3 .2 .2 .9")
    truth = GroundTruth([BOX], [0], ["a"], all_image_ids=["a"], image_shapes=[(100, 100)])
    assert read_detections(tmp_path / "a.txt", truth, box_format="cxcywh").scores.tolist() == [0.9]


def test_coco_keeps_crowds_and_marks_to_ignore(tmp_path):
    truth = GroundTruth([BOX] * 3, crowd=[True, False, False], ignore=[False, False, True])
    detkit.write_truth(truth, tmp_path / "truth.json")
    again = read_truth(tmp_path / "truth.json")
    assert (again.crowd.tolist(), again.ignore.tolist()) == ([1, 0, 0], [0, 0, 1])


def test_coco_keeps_masks_and_keypoints(tmp_path):
    paths = save(tmp_path, *with_shapes(*coco_scene(0), 0))
    assert detkit.write_truth(read_truth(paths[0]), tmp_path / "again.json") == []
    for iou_type in ("segm", "keypoints"):
        first, again = (
            evaluate(path, paths[1], iou_type=iou_type).metrics
            for path in (paths[0], tmp_path / "again.json")
        )
        np.testing.assert_equal(first, again)
    given, written = (
        [each["num_keypoints"] for each in json.loads(Path(path).read_text())["annotations"]]
        for path in (paths[0], tmp_path / "again.json")
    )
    assert written == given
    with pytest.raises(InputError, match="share one file"):
        detkit.write_truth(
            GroundTruth([], image_names={1: "a/x.jpg", 2: "a/X.png"}), tmp_path / "voc", "voc"
        )


def test_joined_tables_spare_all_their_sources(tmp_path):
    paths = [tmp_path / "a.json", tmp_path / "b.json"]
    for image, path in enumerate(paths):
        detkit.write_truth(GroundTruth([BOX], [0], [image]), path)
    whole = GroundTruth.concatenate(map(detkit.read_truth, paths))
    with pytest.raises(InputError, match="input|source"):
        detkit.write_truth(whole, paths[1], overwrite=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('image,width,height\nb,9,9\n"a,9,9\nc,9,9\n', "line 3: a quotation mark is never closed"),
        ("image,width,height\nA,9,9\nb,9,9", "'A', in another letter case"),
        ("image,breadth,height\n", "width.*'image,breadth,height'"),
    ],
)
def test_a_table_of_sizes_names_the_cause(tmp_path, text, message):
    (tmp_path / "labels").mkdir()
    for stem in "ab":
        (tmp_path / f"labels/{stem}.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "sizes.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        detkit.read_truth(tmp_path / "labels", image_sizes=tmp_path / "sizes.csv")
