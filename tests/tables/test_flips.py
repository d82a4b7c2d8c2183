import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detkit
from detkit import Detections, InputError

sides = st.integers(1, 9)


@given(sides, sides, st.booleans(), st.booleans(), st.integers(0, 1000))
def test_masks_and_boxes_flip_as_pixels_do(height, width, horizontal, vertical, seed):
    shares = np.array([0.3, 1, 0, 1, 0.9, 0.1])[:, None, None]
    masks = np.random.default_rng(seed).random((6, height, width)) < shares
    found = Detections(None, np.ones(6), masks=masks)[::-1]
    flipped = found.flip((height, width), horizontal, vertical)
    pixels = masks[::-1, :: -1 if vertical else 1, :: -1 if horizontal else 1]
    expected, filled = Detections(None, np.ones(6), masks=pixels), pixels.any(axis=(1, 2))
    assert flipped.masks.to_rle() == expected.masks.to_rle()
    assert flipped.xyxy[filled].tolist() == expected.xyxy[filled].tolist()


def test_each_image_has_its_own_shape_and_the_box_format_stays():
    found = Detections([[1, 2, 3, 4]] * 2, [1, 1], image_ids=["b", "a"], box_format="xywh")
    flipped = found.flip({"a": (10, 20, 3), "b": (30, 40)}, vertical=True)
    assert flipped.boxes.tolist() == [[36, 24, 3, 4], [16, 4, 3, 4]]
    with pytest.raises(InputError, match="lacks image 'b'"):
        found.flip({"a": (10, 20)})
    assert len(found[:0].flip({})) == len(Detections([], [], masks=[], keypoints=[]).flip(9)) == 0


def test_an_oriented_box_keeps_its_sides_and_turns_the_other_way():
    found = Detections(None, [1], polygons=[[30, 40, 20, 10, 0.3]])
    flipped = found.flip((80, 100))
    np.testing.assert_allclose(detkit.to_rotated_boxes(flipped.polygons), [[70, 40, 20, 10, -0.3]])
    np.testing.assert_allclose(flipped.flip((80, 100)).polygons, found.polygons)


def test_left_and_right_keypoints_swap_in_a_mirror_but_not_in_a_half_turn():
    found = Detections([[0, 0, 9, 9]], [1], keypoints=[[[5, 1, 1], [7, 2, 0.5], [0, 0, 0]]])
    mirrored = found.flip((10, 20), keypoint_order=[0, 2, 1])
    assert mirrored.keypoints.tolist() == [[[15, 1, 1], [0, 0, 0], [13, 2, 0.5]]]
    turned = found.flip((10, 20), vertical=True)
    assert turned.keypoints.tolist() == [[[15, 9, 1], [13, 8, 0.5], [0, 0, 0]]]
    for order in (None, "coco", "mpii", [0, 1], [1, 2, 0], [0, 1, 1]):
        with pytest.raises(InputError, match="keypoint_order"):
            found.flip((10, 20), keypoint_order=order)


def test_coco_has_a_nose_and_then_pairs():
    found = Detections(None, [1], keypoints=[[[1, y, 1] for y in range(17)]])
    places = found.flip(20, keypoint_order="coco").keypoints[0, :, 1]
    assert places.tolist() == [0] + [each for y in range(1, 17, 2) for each in (y + 1, y)]


def test_candidates_stay_in_step_with_their_unclipped_corners():
    output = np.zeros((1, 84, 8400), np.float32)
    output[0, :5, 0] = 10, 200, 40, 40, 0.9
    found = detkit.decode(output, "yolov8", resize=detkit.Resize.stretch(640, 640))
    assert found.flip(640).unclipped.tolist() == [[610, 180, 650, 220]]


def test_masks_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"shape \(4, 6\), but image_shape is \(6, 4\)"):
        Detections(None, [1], masks=np.ones((1, 4, 6))).flip((6, 4))
