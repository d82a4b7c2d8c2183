import numpy as np
import pytest
from PIL import Image

import detkit
from detkit import Detections, InputError


def test_each_shape_is_drawn_where_it_is():
    image, mask = np.zeros((100, 120, 3), np.uint8), np.zeros((1, 100, 120), bool)
    mask[0, 40:50, 30:40] = True
    found = Detections(
        [[20, 30, 90, 80]], [0.9], masks=mask, keypoints=[[[70, 60, 1], [70, 40, 0]]]
    )
    inked = detkit.draw_detections(image, found).any(axis=2)
    assert not image.any()
    assert [inked[y, x] for y, x in [(80, 50), (45, 35), (60, 70), (20, 25)]] == [True] * 4
    assert [inked[y, x] for y, x in [(40, 70), (70, 30), (95, 110)]] == [False] * 3

    diamond = Detections(None, [1], ["<b>$\n"], polygons=[[50, 50, 40, 40, np.pi / 4]])
    inked = detkit.draw_detections(Image.new("L", (100, 100)), diamond, labels=False).any(axis=2)
    assert (inked[34:38, 34:38].any(), inked[22, 22]) == (True, False)


def test_rows_of_several_images_are_refused():
    with pytest.raises(InputError, match="for_image"):
        detkit.draw_detections(
            np.zeros((9, 9), np.uint8), detkit.GroundTruth([[0, 0, 1, 1]] * 2, 0, [1, 2])
        )
