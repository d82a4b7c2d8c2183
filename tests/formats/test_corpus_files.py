"""Real exports, as they are, from the command line."""

import json

import pytest

import detkit


@pytest.fixture
def score(shared, cli, monkeypatch):
    def run(folder, arguments):
        monkeypatch.chdir(shared / "corpus" / folder)
        return cli("eval", *arguments.split(), "--json").json

    return run


def expected(shared, folder):
    return json.loads((shared / "corpus" / folder / "expected.json").read_text())


def check_voc(score, folder, arguments, figures, tolerance=1e-12):
    for protocol, name in (("voc07", "11_point"), ("voc12", "all_point")):
        data = score(folder, f"{arguments} --protocol {protocol}")
        assert data["metrics"]["AP"] == pytest.approx(figures[f"mAP_{name}"], abs=tolerance)
    return data


def test_voc2007(shared, score):
    figures = expected(shared, "voc2007_test_yolov2")["computed"]
    data = check_voc(
        score,
        "voc2007_test_yolov2",
        "Annotations.tar.gz results --images test.txt --score 0",
        figures,
    )
    assert {each["name"]: (each["tp"], each["fp"]) for each in data["classes"]} == {
        name: (each["tp"], each["fp"]) for name, each in figures["per_class"].items()
    }


def test_cartucho(shared, score):
    check_voc(
        score,
        "voc_cartucho",
        "ground-truth detection-results",
        expected(shared, "voc_cartucho")["computed"],
    )


def test_dota(shared, score):
    check_voc(score, "dota_obb", "labelTxt results --iou-type obb", expected(shared, "dota_obb"))


def test_padilla(shared, score):
    cases = expected(shared, "voc_padilla")["cases"]
    survey = "groundtruths detections --iou 0.3 --truth-box-format xywh --box-format xywh"
    check_voc(score, "voc_padilla/survey", survey, cases["survey_iou0.3"]["computed"])
    for truth in ("gts_voc", "gts_coco_format"):
        for found in [
            "dets_coco_format",
            "dets_classname_abs_xyx2y2",
            "dets_classname_abs_xywh --box-format xywh",
            "dets_classid_rel_xcycwh --box-format cxcywh --normalized --detection-names voc.names",
        ]:
            # The fractions are not quite the same boxes, which shows at the stricter threshold.
            for iou in (0.5,) if "rel" in found else (0.5, 0.75):
                check_voc(
                    score,
                    "voc_padilla/toy",
                    f"{truth} {found} --iou {iou}",
                    cases[f"toy_iou{iou}"]["computed"],
                )


@pytest.mark.parametrize(
    "truth",
    [
        "voc",
        "imagenet",
        "labelme",
        "cvat.xml",
        "coco_cvat.json",
        "coco_v2.json",
        "openimages.csv",
        "yolo --names gt/yolo.names",
    ],
)
@pytest.mark.parametrize(
    "found",
    [
        "coco_dets.json",
        "abs_xyx2y2",
        "abs_xywh --box-format xywh",
        "rel_xywh --box-format cxcywh --normalized",
    ],
)
def test_every_form_of_one_data_set(shared, score, truth, found):
    figures = expected(shared, "multiformat_voc100")[
        "voc_difficult_" + ("ignored" if truth == "voc" else "counted")
    ]
    names = "" if found.endswith("json") else "--detection-names det/voc.names"
    arguments = f"gt/{truth} det/{found} {names} --image-sizes image_sizes.csv"
    assert check_voc(score, "multiformat_voc100", arguments, figures)["joined"] == {
        "images": 98,
        "classes": 20,
    }


@pytest.mark.parametrize(
    ("found", "advice"),
    [("abs_xywh", "--box-format xywh. "), ("rel_xywh", "--normalized --box-format cxcywh. ")],
)
def test_text_in_another_convention_is_noticed(shared, cli, monkeypatch, found, advice):
    monkeypatch.chdir(shared / "corpus/multiformat_voc100")
    assert advice in cli("eval", "gt/voc", f"det/{found}", "--names", "det/voc.names").error


def test_teeth(shared, score):
    figures, files = (
        expected(shared, "yolo_teeth"),
        "labels predictions.json --image-sizes image_sizes.csv",
    )
    data = score("yolo_teeth", files)
    assert data["classes"][0]["name"] == "Canine (13)"
    reference = figures["pycocotools_2.0.11"]
    assert {name: data["metrics"][name] for name in reference} == pytest.approx(reference, abs=1e-5)
    metrics = score("yolo_teeth", f"{files} --protocol ultralytics")["metrics"]
    assert metrics["AP"] == pytest.approx(figures["ultralytics"]["mAP50_95"], abs=1e-5)
    assert metrics["AP50"] == pytest.approx(figures["ultralytics"]["mAP50"], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("voc_parts.xml", 1),
        ("voc_no_objects.xml", 0),
        ("yolo_mixed_columns.txt", 33),
        ("labelme_all_shapes.json", 5),
        *(
            (name, "<object>")
            for name in ("voc_float_coord.xml", "voc_labelme_empty_tags.xml", "voc_point_box.xml")
        ),
        *(
            (f"coco_{name}", '"bbox"')
            for name in (
                "11_digit_ids.json",
                "labelme_background0.json",
                "no_area.json",
                "no_iscrowd.json",
                "string_image_id_gt.json",
                "uppercase_ext.JSON",
            )
        ),
        ("dota_crlf.txt", " 0\n| 1\n"),
        ("roboflow_annotations.csv", ".jpg,"),
    ],
)
def test_odd_ground_truth(shared, name, count):
    path = shared / "corpus/odd_files" / name
    count = count if isinstance(count, int) else sum(map(path.read_text().count, count.split("|")))
    assert len(detkit.read_truth(path)) == count


def test_odd_detections(shared):
    folder = shared / "corpus/odd_files"
    masks = detkit.read_detections(folder / "ultralytics_seg_predictions.json")
    assert (masks.image_ids[0], masks.masks[0].shape) == ("FLIR1308", (240, 320))
    assert detkit.read_detections(folder / "coco_results_wrapped.json").xywh[0].tolist() == [
        258.15,
        41.29,
        348.26,
        243.78,
    ]
    pair = (folder / f"coco_string_image_id_{side}.json" for side in ("gt", "results"))
    assert detkit.evaluate(*pair).counts().tp > 0
