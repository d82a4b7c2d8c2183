"""What is particular to each labelling tool and benchmark."""

import base64
import io
import json

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

import detkit
from detkit import InputError, read_truth
from label_files import CVAT_BOX, KITTI, PERCENT, SIZE, TRUTHS, VIA, coco, counts, photo, put

pytestmark = pytest.mark.usefixtures("here")


def test_one_turned_box_in_every_export_of_cvat():
    attribute = (
        "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    )
    image = f'<image name="a.jpg"><box label="cat" {CVAT_BOX} rotation="90"/></image>'
    for path in (
        put("a.xml", f"<annotations>{image}</annotations>"),
        put("b.xml", TRUTHS["voc"][1].replace("</object>", f"{attribute}</object>")),
        put(
            "c.json", coco([(1, 1, [10, 20, 50, 25])], segmentation=[], attributes={"rotation": 90})
        ),
    ):
        truth = read_truth(path)
        np.testing.assert_allclose(truth.polygons[0, :2], [[47.5, 7.5], [47.5, 57.5]])
        np.testing.assert_allclose(truth.xyxy, [[22.5, 7.5, 47.5, 57.5]])
    detkit.write_truth(truth, "again.json")
    np.testing.assert_allclose(read_truth("again.json").polygons, truth.polygons)


def test_cvat_s_masks_and_groups():
    mask = '<mask label="a" rle="1, 3, 2" left="4" top="1" width="3" height="2" group_id="1"/>'
    square = '<polygon label="a" points="0,0;2,0;2,2;0,2" group_id="{}"/>'
    shapes = (
        mask
        + square.format(1)
        + square.format(0)
        + '<tag label="a"/><points label="a" points="1,1"/>'
    )
    truth = read_truth(
        put(
            "a.xml",
            f'<annotations><image name="a" width="6" height="3">{shapes}</image></annotations>',
        )
    )
    assert truth.masks[0].tolist() == [[1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 1], [0, 0, 0, 0, 1, 0]]
    assert (truth.xyxy.tolist(), truth.masks.areas.tolist()) == (
        [[0, 0, 6, 3], [0, 0, 2, 2]],
        [6, 4],
    )
    assert truth.warnings == ("Left out, as they are no boxes or regions: 1 points shape.",)


def test_cvat_s_tracks_and_projects():
    box = '<box frame="{}" outside="{}" xtl="{}" ytl="0" xbr="90" ybr="9"/>'
    boxes = box.format(3, 0, 0) + box.format(5, 0, 20) + box.format(6, 1, 20)
    track = f'<track label="a" task_id="2">{boxes}</track>'
    task = "<task><id>{}</id><name>{}</name><size>{}</size><subset>{}</subset></task>"
    tasks = task.format(1, "one", 3, "Train") + task.format(2, "two", 5, "Validation")
    truth = read_truth(
        put(
            "a.xml",
            f"<annotations><meta><project><tasks>{tasks}</tasks></project></meta>{track}</annotations>",
        )
    )
    assert truth.xyxy[:, 0].tolist() == [0, 10, 20]
    assert truth.file_names_of(truth.image_ids).tolist() == [
        f"two/frame_00000{each}" for each in range(3)
    ]
    assert len(truth.all_image_ids) == 5


def test_labelme_s_mask():
    Image.fromarray(np.eye(2, dtype=np.uint8)).save(file := io.BytesIO(), "PNG")
    shape = {
        "label": "a",
        "points": [[3, 1], [4, 2]],
        "shape_type": "mask",
        "mask": base64.b64encode(file.getvalue()).decode(),
    }
    truth = read_truth(put("a.json", {"shapes": [shape], "imageHeight": 5, "imageWidth": 6}))
    assert np.argwhere(truth.masks[0]).tolist() == [[1, 3], [2, 4]]


def task(*results, **fields):
    return {"data": {"image": "a.jpg"}, "annotations": [{"result": [*results], **fields}]}


def test_label_studio_turns_about_a_corner_and_merges_a_separate_label():
    box = {key: value for key, value in PERCENT.items() if key != "rectanglelabels"} | {
        "rotation": 90
    }
    parts = [{"id": "x", "value": value, **SIZE} for value in (box, box | {"labels": ["cat"]})]
    truth = read_truth(
        put("a.json", [task(*parts, {"value": {"choices": ["day"]}}, {"type": "relation"})])
    )
    np.testing.assert_allclose(truth.xyxy, [[-15, 20, 10, 70]])


def test_label_studio_s_brush():
    def run(length, value):
        return f"1{0:02b}{length - 1:03b}{value:08b}"

    bits = f"{16:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}{run(4, 0)}{run(8, 255)}{run(4, 0)}"
    code = list(int(bits.ljust(96, "0"), 2).to_bytes(12))
    result = {
        "value": {"rle": code, "brushlabels": ["a"]},
        "original_width": 2,
        "original_height": 2,
    }
    assert read_truth(put("a.json", [task(result)])).masks[0].tolist() == [[0, 1], [1, 0]]


def test_label_studio_s_annotators():
    one, other = ({"result": [{"value": PERCENT | {"x": x}, **SIZE}]} for x in (5, 6))
    base = {"data": {"image": "a.jpg"}}
    with pytest.raises(InputError, match="2 annotations that differ"):
        read_truth(put("a.json", [base | {"annotations": [one, other]}]))
    for mark in ([one | {"was_cancelled": True}, other], [one, other | {"ground_truth": True}]):
        assert read_truth(put("a.json", [base | {"annotations": mark}])).xyxy[:, 0].tolist() == [12]


def test_via_s_attributes():
    region = VIA | {"region_attributes": {"species": {"cat": True}, "light": "dim"}}
    put(
        "a.json",
        {
            "_via_settings": {},
            "_via_img_metadata": {"k": {"filename": "a.jpg", "regions": {"0": region}}},
        },
    )
    with pytest.raises(InputError, match="'species', 'light'.*class_field="):
        read_truth("a.json")
    photo("a.jpg")
    truth = read_truth("a.json", class_field="species")
    assert (truth.classes.tolist(), truth.masks.areas.tolist()) == (["cat"], [1250])


@pytest.mark.parametrize("protocol", ["coco", "voc12", "ultralytics"])
def test_a_region_to_ignore_is_for_every_class(protocol):
    region = "DontCare -1 -1 -10 100 0 200 100 -1 -1 -1 -1000 -1000 -1000 -10"
    put("label_2/a.txt", f"{KITTI}\n{region}"), put("calib/a.txt", "P0: 1 2 3 4 5 6 7 8 9 10 11 12")
    boxes = [[10, 20, 60, 45], [110, 10, 120, 20], [110, 10, 120, 20], [70, 10, 110, 20]]
    found = detkit.Detections(boxes, [0.9] * 4, ["cat", "cat", "dog", "cat"], "a")
    assert detkit.evaluate(".", found, protocol).counts() == detkit.Counts(1, 1, 0)


def test_visdrone_s_regions():
    put("gt/a.txt", "0,0,10,10,1,4,0,0\n50,0,50,50,0,0,0,0\n")
    put("run/a.txt", "0,0,10,10,.9,4,-1,-1\n60,5,5,5,.9,1,-1,-1\n20,5,5,5,.9,1,-1,-1\n")
    assert counts("gt", "run") == (1, 1, 0)


def test_mot_s_distractors_and_sequences():
    rows = "1,1,0,0,10,10,1,1,1\n1,2,20,0,10,10,0,7,1\n1,3,40,0,10,10,0,3,1\n"
    put("MOT-02/gt/gt.txt", rows), put("MOT-02/seqinfo.ini", "seqLength=3\nimWidth=90\nimHeight=60")
    found = "".join(
        f"{frame},-1,{x},0,10,10,.9\n" for frame, x in ((1, 0), (1, 20), (1, 40), (3, 0))
    )
    put("MOT-02/det/det.txt", found)
    assert counts("MOT-02", "MOT-02") == counts("MOT-02", put("output.txt", found)) == (1, 2, 0)
    assert counts("MOT-02", put("run/000001.txt", "1 0.0555 0.0833 0.111 0.1666 .9")) == (1, 0, 0)
    with pytest.raises(InputError, match="no image 'MOT-04/000001'"):
        counts("MOT-02", put("MOT-04.txt", found))
    put("cvat/gt/gt.txt", "1,1,0,0,10,10,1,2,1\n")
    with pytest.raises(InputError, match="names="):
        read_truth("cvat")
    put("cvat/gt/labels.txt", "cat\ndog")
    assert read_truth("cvat").class_names == {1: "cat", 2: "dog"}


def test_hugging_face_s_box_format_is_not_guessed():
    def boxes(count, **fields):
        objects = {"bbox": [[10, 20, 90, 70]] * count, "label": [0] * count}
        return read_truth(
            put("metadata.jsonl", {"file_name": "a.jpg", "objects": objects, **fields})
        ).xyxy

    assert boxes(30, width=90, height=70)[0].tolist() == [10, 20, 90, 70]
    assert boxes(1)[0].tolist() == [10, 20, 100, 90]
    with pytest.raises(InputError, match="xyxy or xywh.*box_format="):
        boxes(30)


def test_the_hub_s_parquet_names_its_classes():
    features = {"objects": {"feature": {"category": {"names": ["cat", "dog"]}}}}
    table = pyarrow.table({"image_id": [5], "objects": [{"bbox": [[9, 9, 2, 2]], "category": [1]}]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), "a.parquet")
    truth = read_truth("a.parquet")
    assert (truth.class_names, truth.image_ids.tolist()) == ({0: "cat", 1: "dog"}, [5])
