"""What is written opens in the tool that it is for, and destroys nothing."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

import detkit
from detkit import InputError, read_truth, write_truth
from label_files import TRUTHS, coco, photo, put, results, scattered

pytestmark = pytest.mark.usefixtures("here")
TRIANGLE, SQUARE = [10, 10, 60, 10, 10, 60], [100, 10, 120, 10, 120, 30, 100, 30]


def with_shapes():
    data = coco([(1, 1, [10, 10, 110, 50]), (1, 1, [190, 50, 40, 10])], iscrowd=0, area=5, note=[1])
    first, second = data["annotations"]
    first |= {"id": 70, "segmentation": [TRIANGLE, SQUARE]}
    second |= {"segmentation": {"size": [100, 200], "counts": [19_050, 10, 940]}}
    data["images"][0]["license"], data["categories"][0]["supercategory"] = 3, "pet"
    return data | {"info": {"year": 2020}, "licenses": [{"id": 3}]}


def test_coco_to_coco_changes_nothing():
    data = with_shapes()
    assert write_truth(read_truth(put("a.json", data), iou_type="bbox"), "b.json") == []
    assert json.loads(Path("b.json").read_text()) == data
    changed = read_truth("a.json")[:1].replace(masks=np.ones((1, 100, 200)))
    write_truth(changed, "c.json")
    assert COCO("c.json").annToMask(COCO("c.json").anns[70]).all()


def test_a_drawing_opens_in_pycocotools():
    shapes = [
        {"label": "a", "points": np.reshape(each, (-1, 2)).tolist()} for each in (TRIANGLE, SQUARE)
    ]
    truth = read_truth(put("a.json", {"shapes": shapes, "imageHeight": 100, "imageWidth": 200}))
    write_truth(truth, "b.json")
    theirs = COCO("b.json")
    assert [each["segmentation"] for each in theirs.anns.values()] == [[TRIANGLE], [SQUARE]]
    np.testing.assert_array_equal(list(map(theirs.annToMask, theirs.anns.values())), truth.masks)


def test_yolo_says_what_became_of_each_mask():
    truth = read_truth(put("a.json", with_shapes()))
    losses = " ".join(write_truth(truth, "out", "yolo"))
    assert all(words in losses for words in ("as rectangles", "Joined", "Cut at", "further fields"))
    photo("out/images/p1.jpg")
    assert detkit.mask_iou(read_truth("out").masks, truth.masks)[0, 0] > 0.99


@pytest.mark.peers
def test_torchvision_opens_coco_and_voc():
    datasets = pytest.importorskip("torchvision.datasets")
    root = Path("VOCdevkit/VOC2012")
    photo(root / "JPEGImages/p1.jpg"), put(root / "ImageSets/Main/val.txt", "p1")
    truth = read_truth(
        put("labels/p1.txt", TRUTHS["yolo"][1]), names=["cat"], image_sizes=root / "JPEGImages"
    )
    write_truth(truth, "a.json"), write_truth(truth, root / "Annotations", "voc")
    assert datasets.CocoDetection(root / "JPEGImages", "a.json")[0][1][0]["bbox"] == pytest.approx(
        [10, 20, 50, 25]
    )
    data = datasets.VOCDetection(".", image_set="val")
    target = datasets.wrap_dataset_for_transforms_v2(data, target_keys=["boxes"])[0][1]
    assert target["boxes"].tolist() == [[10, 20, 60, 45]]


@pytest.mark.peers
@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_ultralytics_opens_yolo(task, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    loader = pytest.importorskip("ultralytics.data.dataset")
    shapes = {
        "segment": {"segmentation": [TRIANGLE]},
        "pose": {"keypoints": [20, 20, 2, 300, 20, 1]},
        "obb": {"poly": [10, 35, 35, 10, 60, 35, 35, 60]},
    }
    boxes = [(1, 1, [10, 10, 50, 50]), (2, 1, [190, 50, 40, 10])]
    write_truth(read_truth(put("a.json", coco(boxes, **shapes.get(task, {})))), "out", "yolo")
    photo("out/images/p1.jpg"), photo("out/images/p2.jpg")
    settings = yaml.safe_load(Path("out/data.yaml").read_text())
    data = loader.YOLODataset(
        f"out/{settings['val']}", data=settings | {"channels": 3}, task=task, augment=False
    )
    assert [len(each["cls"]) for each in data.labels] == [1, 1]
    np.testing.assert_allclose(data.labels[0]["bboxes"], [[0.175, 0.35, 0.25, 0.5]], atol=1e-6)


def test_a_folder_changes_at_once_and_keeps_its_other_files(monkeypatch):
    old, new = (
        read_truth(put(f"{name}.json", coco(scattered(3), [name]))) for name in ("cat", "ant")
    )
    write_truth(old, "out", "yolo"), photo("out/images/p1.jpg")
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    with monkeypatch.context() as patch:
        write = Path.write_bytes
        patch.setattr(
            Path,
            "write_bytes",
            lambda path, data: 1 / 0 if path.suffix == ".yaml" else write(path, b""),
        )
        with pytest.raises(ZeroDivisionError):
            write_truth(new, "out", "yolo", overwrite=True)
    assert {path: path.read_bytes() for path in Path("out").rglob("*.*")} == before
    write_truth(new, "out", "yolo", overwrite=True)
    assert (set(Path("out").rglob("*.*")), "ant" in Path("out/data.yaml").read_text()) == (
        set(before),
        True,
    )
    assert sorted(path.name for path in Path().iterdir()) == ["ant.json", "cat.json", "out"]


def test_no_writer_replaces_an_input():
    put("set/gt.json", coco(scattered(2))), put("dt.json", results(scattered(2)))
    Path("link.json").symlink_to("set/gt.json")
    truth = read_truth("set")
    found = detkit.read_detections("dt.json", truth)[:2]
    for path in ("set/gt.json", "link.json", "dt.json"):
        with pytest.raises(InputError, match="also an input"):
            detkit.write_detections(found.replace(scores=[1, 1]), path)
    with pytest.raises(InputError, match="the source"):
        write_truth(truth, "link.json", overwrite=True)
    with pytest.raises(InputError, match="suffix"):
        detkit.write_detections(found, "found.txt")
    masked = found.replace(masks=np.ones((2, 100, 200)))
    assert detkit.write_detections(masked, "found.csv") == ["CSV cannot hold the masks."]
