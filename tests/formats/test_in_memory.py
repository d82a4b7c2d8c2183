"""Data in memory that needs no library beyond the tests' own."""

import copy
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
from pycocotools.coco import COCO

import detkit
from detkit import Detections, Evaluator, GroundTruth, InputError, compat, evaluate
from scenes import assert_same_bits, coco_scene, pycocotools, save, with_shapes

BOX, FAR = [0, 0, 10, 10], [50, 50, 70, 70]
TARGETS = [{"boxes": [BOX], "labels": [0]}, {"boxes": [FAR], "labels": [1]}]
OUTPUTS = [each | {"scores": [0.9]} for each in TARGETS]


def scene_tables(seed=1):
    dataset, results = coco_scene(seed, images=20, most_objects=4)
    truth = detkit.read_truth(dataset)
    return truth, detkit.read_detections(results, truth)


def streamed(*batches, **options):
    evaluator = Evaluator(**options)
    for batch in batches:
        evaluator.update(*batch)
    return evaluator.compute()


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("library", [COCO, compat.COCO])
def test_coco_in_memory_has_pycocotools_bits(tmp_path, library, iou_type):
    dataset, results = with_shapes(*coco_scene(1), seed=1)
    key = {"segm": "segmentation"}.get(iou_type, iou_type)
    results = [
        {name: r[name] for name in ("image_id", "category_id", "score", key)} for r in results
    ]
    paths = save(tmp_path, dataset, results)
    reference, loaded = pycocotools(*paths, iou_type), library(str(paths[0]))
    for each in results:  # as training code leaves them
        each["category_id"] = np.int64(each["category_id"])
        if iou_type == "segm":
            each[key]["counts"] = each[key]["counts"].encode()
        else:
            each[key] = np.array(each[key])
    before = copy.deepcopy(results)
    for pair in ((dataset, results), (loaded, loaded.loadRes(str(paths[1])))):
        result = evaluate(*pair, iou_type=iou_type)
        assert_same_bits(result, reference)
        assert result.warnings == evaluate(*paths, iou_type=iou_type).warnings
        assert_same_bits(streamed(pair, iou_type=iou_type), reference)
    np.testing.assert_equal(results, before)


def test_loaded_results_lose_their_areas_when_their_boxes_are_rescaled():
    """At a thousandth of its size the false positive is small, and APl would ignore it."""
    on_image = {"image_id": 1, "category_id": 1}
    loaded = COCO()
    loaded.dataset = {
        "info": {},
        "images": [{"id": 1, "width": 1000, "height": 1000}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [on_image | {"id": 1, "bbox": [0, 0, 200, 200]}],
    }
    loaded.createIndex()
    wrong, right = (on_image | {"bbox": [x, x, 0.2, 0.2], "score": 0.4 + x} for x in (0.5, 0))
    truth, results = detkit.read_truth(loaded), loaded.loadRes([wrong, right])
    unscaled = detkit.read_detections(results, truth)
    for found in (
        detkit.read_detections(results, truth, normalized=True),
        detkit.read_detections(results, truth, undo="scale:0.001"),
        unscaled.replace(boxes=unscaled.boxes * 1000),
    ):
        assert evaluate(truth, found).metrics["APl"] == pytest.approx(0.5)
    assert unscaled.flip((1, 1)).areas == pytest.approx([0.04, 0.04])


def frame_of(library):
    if library == "dict":
        return dict
    return pa.table if library == "arrow" else pytest.importorskip(library).DataFrame


PEERS = [pytest.param(name, marks=pytest.mark.peers) for name in ("pandas", "polars")]


@pytest.mark.parametrize("library", ["dict", "arrow", *PEERS])
def test_tables_go_out_as_columns_and_come_back(library):
    frame, (truth, found) = frame_of(library), scene_tables()
    assert len(set(truth.image_ids)) < len(truth.all_image_ids)
    back = detkit.read_truth(frame(truth.to_columns()))
    for name in ("boxes", "classes", "image_ids", "crowd", "areas"):
        np.testing.assert_array_equal(getattr(back, name), getattr(truth, name), strict=True)
    assert sorted(back.all_image_ids) == sorted(truth.all_image_ids)
    assert back.class_names.items() <= truth.class_names.items()
    assert (back.image_shapes == 320).all()
    pair = frame(truth.to_columns()), frame(found.to_columns())
    expected = evaluate(truth, found).to_dict(per_class=True)
    assert evaluate(*pair).to_dict(per_class=True) == expected
    assert streamed(pair).to_dict(per_class=True) == expected

    named = GroundTruth([BOX], "cat", 4, image_names={4: "a.jpg", 5: "b.jpg"}, box_format="cxcywh")
    back = detkit.read_truth(frame(named.to_columns()))
    assert (back.classes.tolist(), back.box_format) == (["cat"], "cxcywh")
    assert (back.all_image_ids.tolist(), back.image_names.tolist()) == ([4, 5], ["a.jpg", "b.jpg"])
    assert len(detkit.read_detections(frame(found[:0].to_columns()), truth)) == 0
    assert len(detkit.read_truth(frame(truth[:0].to_columns())).all_image_ids) == 20


@pytest.mark.parametrize("library", ["arrow", *PEERS])
def test_categories_are_their_values_and_nulls_are_refused(library):
    def framed(columns):
        table = pa.table({key: pa.array(own) for key, own in columns.items()})
        table = table.set_column(1, "class", table["class"].dictionary_encode())
        if library == "pandas":
            pytest.importorskip("pandas")
            return table.to_pandas().convert_dtypes().set_axis([7, 3])
        return frame_of(library)(table)

    columns = Detections([BOX, FAR], [0.9, 0.8], ["dog", "cat"], [1, 2]).to_columns()
    found = detkit.read_detections(framed(columns))
    assert (found.classes.tolist(), found.image_ids.tolist()) == (["dog", "cat"], [1, 2])
    for heading, column in columns.items():
        with pytest.raises(InputError, match=f"row 1|{heading}"):
            detkit.read_detections(framed(columns | {heading: [np.array(column)[0].item(), None]}))


@pytest.mark.parametrize("library", ["arrow", *PEERS])
def test_a_frame_of_coco_records(library):
    dataset, results = coco_scene(1)
    assert {each["image_id"] for each in results} <= {e["image_id"] for e in dataset["annotations"]}
    frame = pa.Table.from_pylist if library == "arrow" else frame_of(library)
    result = evaluate(frame(dataset["annotations"]), frame(results))
    assert result.to_dict() == evaluate(dataset, results).to_dict()


def test_two_lists_pair_by_id_or_else_by_position():
    assert evaluate(TARGETS, OUTPUTS).counts().tp == 2
    assert detkit.compare(TARGETS, OUTPUTS, OUTPUTS, draws=100).difference == 0
    targets, outputs = (
        [each | {"image_id": key} for each, key in zip(side, (9, 4), strict=True)]
        for side in (TARGETS, OUTPUTS)
    )
    for pair in ((targets, OUTPUTS), (TARGETS, outputs), (targets, outputs[::-1])):
        assert evaluate(*pair).counts().tp == 2
    with pytest.raises(InputError, match="same length"):
        evaluate(TARGETS, OUTPUTS[:1])
    with pytest.raises(InputError, match="image 9 more than once"):
        evaluate(targets + targets[:1], OUTPUTS)


def test_order_alone_never_pairs_a_list_with_a_table():
    truth = GroundTruth([FAR, BOX], [1, 0], [4, 9], all_image_ids=[4, 9])
    for call in (evaluate, Evaluator().update):
        with pytest.raises(InputError, match="image_ids"):
            call(truth, OUTPUTS)
    assert evaluate(truth, detkit.read_detections(OUTPUTS, image_ids=[9, 4])).counts().tp == 2
    assert streamed((truth, OUTPUTS, [9, 4])).counts().tp == 2
    with pytest.raises(InputError, match="carry their own"):
        detkit.read_truth(truth, image_ids=[9, 4])


def test_lists_take_the_readers_options_and_keep_their_masks():
    assert detkit.read_truth(TARGETS, box_format="xywh").xyxy[1].tolist() == [50, 50, 120, 120]
    assert detkit.read_detections(OUTPUTS, class_offset=1).classes.tolist() == [1, 2]
    assert evaluate(TARGETS, [each | {"keypoints": None} for each in OUTPUTS]).counts().tp == 2
    masks = np.eye(4, dtype=bool)[None]
    found = detkit.read_detections([each | {"masks": masks} for each in OUTPUTS])
    assert pickle.loads(pickle.dumps(found))[1:].masks.areas.tolist() == [4]


@pytest.mark.parametrize("source", [3, None, np.zeros((2, 4)), [BOX], TARGETS[0], [TARGETS[0], 1]])
def test_anything_else_is_told_what_is_taken(source):
    for call in (detkit.read_truth, detkit.read_detections):
        with pytest.raises(InputError, match="These are taken: .*Polars.*Ultralytics"):
            call(source)


def test_swapped_sides_are_named():
    for pair in ((OUTPUTS, TARGETS), coco_scene(1)[::-1], scene_tables()[::-1]):
        with pytest.raises(InputError, match="comes first"):
            evaluate(*pair)


def test_a_batch_that_names_only_its_own_classes_loses_no_false_positive():
    def batch(image, label, name):
        found = Detections([BOX, BOX], [0.9, 0.9], [0, 1], image, class_names=["cat", "dog"])
        return GroundTruth([BOX], label, image, class_names={label: name}), found

    for keep_tables in (False, True):
        result = streamed(batch(1, 0, "cat"), batch(2, 1, "dog"), keep_tables=keep_tables)
        assert result.counts_per_class() == dict.fromkeys([0, 1], detkit.Counts(1, 1, 0))


def test_kept_tables_with_an_unlisted_class_keep_their_matches():
    truth = GroundTruth([BOX], 1, class_names={1: "cat"})
    found = Detections([BOX, FAR], [0.9, 0.8], [0, 1], class_names=["cat", "owl"])
    assert streamed((truth, found), keep_tables=True).counts() == detkit.Counts(1, 1, 0)


@pytest.mark.parametrize(
    "change", [{"score": None}, {"score": np.nan}, {"bbox": [0, 0, 1]}, {"category_id": 1.5}]
)
def test_a_bad_result_is_named(change):
    record = {"image_id": 1, "category_id": 1, "bbox": [0.0, 0.0, 9.5, 9.5], "score": 0.5}
    with pytest.raises(InputError, match=next(iter(change))):
        detkit.read_detections([record, record | change])


@pytest.mark.parametrize("box", [[0.1, 0.2, 9.5, 9.5], BOX, np.float32(FAR), (1.5, 2, 3.5, 4.5)])
@pytest.mark.parametrize("count", [1, 20, 70_000])
def test_plain_results_are_read_exactly_whatever_holds_their_numbers(box, count):
    record = {"image_id": 1, "category_id": 1, "bbox": [0.3, 1 / 3, 7.0, 8.0], "score": 0.5}
    found = detkit.read_detections([record] * count + [record | {"bbox": box}])
    assert found.boxes[[0, -1]].tolist() == [record["bbox"], list(box)]


def test_columns_with_gaps_are_refused():
    columns = Detections([BOX, FAR], [0.9, 0.8]).to_columns()
    for change in ({"class_id": [np.nan, "cat"]}, {"image_id": 3}):
        with pytest.raises(InputError, match=next(iter(change))):
            detkit.read_detections(columns | change)


def test_an_evaluators_class_names():
    by_name = [
        each | {"labels": [name]} for each, name in zip(TARGETS, ("cat", "dog"), strict=True)
    ]
    for targets in (TARGETS, by_name):
        result = streamed((targets, OUTPUTS), class_names=["cat", "dog", "owl"])
        assert result.class_names == {0: "cat", 1: "dog", 2: "owl"}
        assert result.counts().tp == 2
    assert result.per_class["dog"] is result.per_class.get("dog") is result.per_class[1]
    assert "dog" in result.per_class
    assert list(pickle.loads(pickle.dumps(result.per_class))) == [0, 1, 2]
    with pytest.raises(KeyError, match="fox"):
        result.per_class["fox"]
    with pytest.raises(InputError, match="class 1, which class_names lacks"):
        streamed((TARGETS, OUTPUTS), class_names=["cat"])
    other = GroundTruth([BOX, FAR], [7, 3], [0, 1], class_names={7: "cat", 3: "dog"})
    assert streamed((other, OUTPUTS, [0, 1]), class_names=["cat", "dog"]).counts().tp == 2


def test_a_result_as_flat_numbers():
    result = streamed((TARGETS, OUTPUTS), class_names=["cat", "cat", "owl"])
    logs = result.to_dict("val/", per_class=["AP50"])
    overall = ["AP", "AP50", "AP75", "APs", "AR1", "AR10", "AR100", "ARs"]
    assert list(logs) == [f"val/{name}" for name in (*overall, "AP50/cat_0", "AP50/cat_1")]
    assert {type(each) for each in logs.values()} == {float}
    assert json.dumps(result.to_dict(per_class=True), allow_nan=False).count("/cat_0") == 8
    assert logs["val/AP"] == result.metrics["AP"]
    with pytest.raises(InputError, match="per_class"):
        result.to_dict(per_class=["mAP"])
