"""Data from training code that must be read right, or refused."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import detkit
from detkit import Evaluator, InputError, evaluate

BOX, FAR = [10.0, 10, 50, 50], [100.0, 100, 150, 150]
TARGETS = [{"boxes": [box], "labels": [1]} for box in (BOX, FAR)]
OUTPUTS = [each | {"scores": [0.5]} for each in TARGETS]


def with_ids(dicts, ids):
    return [each | {"image_id": key} for each, key in zip(dicts, ids, strict=True)]


def streamed(*batch, **options):
    evaluator = Evaluator(**options)
    evaluator.update(*batch)
    return evaluator.compute()


@pytest.mark.parametrize("score", [evaluate, streamed])
def test_ids_on_the_outputs_alone(score):
    with pytest.raises(InputError, match="image_ids"):
        score(TARGETS, with_ids(OUTPUTS[::-1], [1, 0]))
    for ids in ([0, 1], [2, 1]):
        assert score(TARGETS, with_ids(OUTPUTS, ids)).counts().tp == 2


def test_a_repeat_with_its_id_on_the_output_counts_once():
    targets, outputs = TARGETS[:1] * 2, with_ids(OUTPUTS[:1] * 2, [7, 7])
    assert streamed(targets, outputs).counts().tp == 1
    with pytest.raises(InputError, match="image 7 more than once"):
        evaluate(targets, outputs)


@pytest.mark.parametrize("score", [evaluate, streamed])
def test_places_in_a_list_are_not_joined_to_real_ids(score):
    record = {"image_id": 1, "category_id": 1, "bbox": [10.0, 10, 40, 40], "score": 0.5}
    columns = {key: [value] for key, value in record.items()}
    truth = detkit.read_truth(TARGETS, image_ids=[1, 2])
    for found in ([record], columns, detkit.read_detections([record])):
        with pytest.raises(InputError, match="image_ids"):
            score(TARGETS, found)
        assert score(truth, found).counts().tp == 1
    with pytest.raises(InputError, match="image_ids"):
        score(
            detkit.read_truth(TARGETS * 2, image_ids=[0, 1, 5, 6]), detkit.read_detections(OUTPUTS)
        )
    assert score(detkit.read_truth(TARGETS), detkit.read_detections(OUTPUTS)).counts().tp == 2
    assert score(TARGETS, detkit.Detections([FAR], [0.5], [1], [1])).counts().tp == 1


@pytest.mark.parametrize("score", [evaluate, streamed])
def test_a_stream_of_results_is_read_without_keeping_its_images(score):
    def stream():
        images = []
        for box in (BOX, FAR):
            assert all(each() is None for each in images[:-1])
            result = SimpleNamespace(
                **dict.fromkeys(("names", "obb", "masks", "keypoints", "path")),
                boxes=SimpleNamespace(data=np.array([[*box, 0.5, 1]])),
                orig_img=np.zeros((200, 200)),
                orig_shape=(200, 200),
            )
            images.append(weakref.ref(result.orig_img))
            yield result
        assert images[0]() is None

    assert score(iter(TARGETS), stream()).counts().tp == 2


def test_a_class_keeps_its_name():
    def named(image, name):
        truth = detkit.GroundTruth([BOX], [0], [image], class_names=[name])
        return truth, detkit.Detections([BOX], [0.5], [0], [image])

    cats, dogs = Evaluator(), Evaluator()
    cats.update(*named(1, "cat"))
    dogs.update(*named(2, "dog"))
    for add in (lambda: cats.update(*named(2, "dog")), lambda: cats.merge(dogs)):
        with pytest.raises(InputError, match="'dog' here, but was 'cat'"):
            add()
    assert cats.compute().counts().tp == 1


PEERS = [pytest.param(name, marks=pytest.mark.peers) for name in ("pandas", "polars")]


@pytest.mark.parametrize("library", [*PEERS, "pyarrow"])
def test_a_table_of_coco_records_keeps_its_shapes(library):
    module = pytest.importorskip(library)
    frame = module.table if library == "pyarrow" else module.DataFrame
    mask = {"size": [4, 4], "counts": [5, 2, 9]}
    record = {"image_id": 1, "category_id": 1, "bbox": [1.0, 1, 1, 2], "segmentation": mask}
    record["keypoints"] = [1, 1, 2]
    table = detkit.read_truth(frame({key: [value] for key, value in record.items()}))
    assert table.masks.areas.tolist() == [2]
    assert table.keypoints.tolist() == [[[1, 1, 2]]]


@pytest.mark.parametrize("key", ["iscrowd", "is_crowd", "isCrowd", "crowd"])
def test_spellings_of_crowd(key):
    assert detkit.read_truth([TARGETS[0] | {key: [1]}, TARGETS[1]]).crowd.tolist() == [True, False]


@pytest.mark.parametrize("container", [np.array, list, tuple])
def test_soft_masks_in_any_container(container):
    masks = np.zeros((1, 20, 20))
    masks[0, 2:10, 2:10] = 1
    outputs = [{"masks": container(masks * 0.8 + 0.1), "labels": [1], "scores": [0.9]}]
    assert detkit.read_detections(outputs, iou_type="segm").masks.areas.tolist() == [64]


@pytest.mark.parametrize("keep_tables", [False, True])
@pytest.mark.parametrize("protocol", ["openimages", "coco"])
def test_fractions_are_streamed_as_they_are_evaluated(tmp_path, protocol, keep_tables):
    files = {
        "boxes": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,cat,.1,.5,.1,.5,0\n"
        "b,cat,.1,.9,.1,.9,1\nc,dog,.1,.9,.1,.9,0\n",
        "labels": "ImageID,LabelName,Confidence\na,cat,1\nc,cat,0\n",
        "found": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,cat,.5,.1,.5,.1,.5\n"
        "b,cat,.6,.2,.3,.2,.3\nc,cat,.9,.1,.5,.1,.5\nc,dog,.9,.1,.9,.1,.9\na,dog,.95,.1,.9,.1,.9\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    truth = detkit.read_truth(tmp_path / "boxes.csv", image_labels=tmp_path / "labels.csv")
    found = detkit.read_detections(tmp_path / "found.csv", truth)
    evaluator = Evaluator(protocol, keep_tables=keep_tables)
    for images in (["c"], ["a", "b"]):
        evaluator.update(truth.for_images(images), found.for_images(images))
    np.testing.assert_equal(evaluator.compute().metrics, evaluate(truth, found, protocol).metrics)
    with pytest.raises(InputError, match="some in pixels"):
        evaluator.update(TARGETS, OUTPUTS)
    with pytest.raises(InputError, match="image_sizes"):
        Evaluator("voc12").update(truth, found)
