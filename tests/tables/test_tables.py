import pickle

import numpy as np
import pytest

from detkit import Detections, GroundTruth, InputError, Masks

BOXES = [[0, 0, 10, 10], [5, 5, 20, 20], [1, 1, 2, 2]]


def test_rows_can_be_picked_and_joined():
    found = Detections(BOXES, [0.9, 0.2, 0.5], [1, 2, 1], image_ids=[7, 7, 8])
    assert found[found.scores > 0.3].image_ids.tolist() == [7, 8]
    assert [len(part) for part in (found[1], found[1:], found[[]], found.for_image("7"))] == [
        1,
        2,
        0,
        2,
    ]
    other = Detections([[5, 5, 2, 2]], [0.1], 3, "night", box_format="cxcywh")
    joined = Detections.concatenate([Detections([], []), found, other])
    assert joined.image_ids.tolist() == ["7", "7", "8", "night"]
    assert joined.xyxy.tolist() == [*BOXES, [4, 4, 6, 6]]
    assert pickle.loads(pickle.dumps(joined)).scores.tolist() == [0.9, 0.2, 0.5, 0.1]
    assert len(Detections.concatenate([])) == 0


def test_a_table_does_not_follow_a_reused_buffer():
    boxes, scores, classes = np.array(BOXES, float), np.ones(3), np.ones(3, np.int64)
    found = Detections(boxes, scores, classes)
    boxes[:], scores[:], classes[:] = 0, 0, 0
    assert (found.xyxy.tolist(), found.scores.sum(), found.classes.sum()) == (BOXES, 3, 3)


def test_a_subset_of_images_lists_only_those():
    truth = GroundTruth(BOXES, image_ids=[1, 2, 2], image_shapes={2: (4, 5), 1: (6, 7), 3: (8, 9)})
    subset = truth.for_images([3, 2])
    assert (len(subset), subset.all_image_ids.tolist()) == (2, [2, 3])
    assert subset.image_shapes.tolist() == [[4, 5], [8, 9]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Detections(BOXES, [1, 1]), r"scores must have shape \(3,\)"),
        (lambda: Detections(BOXES, [1, np.inf, 1]), "score of row 1 must be finite"),
        (lambda: Detections(BOXES, [1, 1, 1], [1, None, 1]), "classes must be"),
        (lambda: GroundTruth([[9, 9, 1, 1]]), "negative width"),
        (lambda: GroundTruth(BOXES, crowd=[0, 2, 0]), "crowd of row 1"),
        (lambda: GroundTruth(BOXES, areas=[1, -1, 1]), "negative"),
        (lambda: GroundTruth(BOXES, image_ids=[1, 2, 3], all_image_ids=[1, 2]), "missing from"),
        (lambda: GroundTruth(BOXES, image_shapes=[(1, 1), (2, 2)]), "all_image_ids"),
        (lambda: GroundTruth(BOXES, class_names="cat"), "class_names"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_replace_checks_and_keeps_the_rest():
    found = Detections(BOXES, [0.9, 0.2, 0.5], [1, 2, 1], keypoints=np.ones((3, 2, 3)))
    changed = found.replace(classes=["a", "b", "a"], scores=found.scores / 2)
    assert (changed.classes.tolist(), changed.scores[0], found.scores[0]) == (
        ["a", "b", "a"],
        0.45,
        0.9,
    )
    assert (changed.keypoints.shape, found.replace(keypoints=None).keypoints) == ((3, 2, 3), None)
    truth = GroundTruth(
        BOXES, image_ids=[1, 2, 2], image_shapes={1: (4, 5), 2: (6, 7)}, crowd=[0, 1, 0]
    )
    assert truth.replace(classes=7).crowd.tolist() == [0, 1, 0]
    for table, changes in [
        (found, {"scores": [1, np.nan, 1]}),
        (found, {"boxes": BOXES[:2]}),
        (found, {"score": [1, 1, 1]}),
        (truth, {"image_ids": 3}),
    ]:
        with pytest.raises(InputError):
            table.replace(**changes)


def test_masks_from_arrays_and_from_rle():
    pixels = np.random.default_rng(0).random((3, 5, 7)) > 0.5
    np.testing.assert_array_equal(Masks.from_rle(Masks.from_arrays(pixels).to_rle()), pixels)
    assert Masks.from_rle([{"size": [2, 2], "counts": [1, 2, 1]}])[0].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(InputError, match="add up"):
        Masks.from_rle([{"size": [2, 2], "counts": [1, 2]}])
