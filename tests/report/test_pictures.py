from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw

import detkit
from detkit import Detections, InputError
from detkit.report import lettering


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


def inked(found, shape=(100, 120), **options):
    return detkit.draw_detections(np.zeros(shape, np.uint8), found, **options).max(axis=2)


@pytest.mark.parametrize("seed", range(5))
def test_boxes_are_the_rectangles_of_pillow_also_beyond_the_edges(seed):
    boxes = np.sort(np.random.default_rng(seed).integers(-40, 160, (9, 2, 2)), 1).reshape(-1, 4)
    expected = Image.new("1", (120, 100))
    for box in boxes.tolist():
        ImageDraw.Draw(expected).rectangle(box, outline=1)
    np.testing.assert_array_equal(inked(detkit.GroundTruth(boxes), labels=False) > 0, expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_inks_the_pixels_near_its_edges(seed):
    corners = np.random.default_rng(seed).uniform(-40, 160, (3, 2))
    y, x = np.indices((100, 120))
    ends, distance = corners @ [1, 1j], np.inf
    for start, stop in zip(ends, np.roll(ends, 1), strict=True):
        along = (x + 1j * y - start) / (stop - start)
        distance = np.minimum(distance, abs(along - along.real.clip(0, 1)) * abs(stop - start))
    ink = inked(Detections(None, [1], polygons=[corners]), labels=False)
    assert ink[distance < 0.9].all()
    assert not ink[distance > 1].any()


def test_a_mask_tints_exactly_its_pixels():
    mask = np.random.default_rng(0).random((1, 100, 120)) < 0.8
    ink = inked(Detections([[-9, -9, -5, -5]], [1], masks=mask), labels=False)
    np.testing.assert_array_equal(ink > 0, mask[0])


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (100, 120)])
@pytest.mark.parametrize("place", [-1e17, 1e17])
def test_a_label_stays_in_the_picture(shape, place):
    found = Detections(None, [1], ["long " * 999], keypoints=np.full((1, 17, 3), [place, place, 1]))
    assert inked(found, shape).any()
    assert not inked(found[:0], shape).any()


def label(name):
    return inked(detkit.GroundTruth([[0, 50, 9, 59]]), class_names=[name]).tobytes()


def test_each_script_has_its_own_letters():
    names = ["é", "è", "e", r"\xe9", "ж", "λ", "ש", "ك", "人", "犬"]
    assert len(set(map(label, names))) == len(names)
    assert label("e\u0301") == label("é")


def test_another_font_steps_in_or_else_the_code_is_shown(monkeypatch, tmp_path):
    (tmp_path / "broken.ttf").write_text("no font")
    stix = Path(matplotlib.get_data_path(), "fonts", "ttf", "STIXGeneral.ttf")
    monkeypatch.setattr(lettering, "_system_fonts", lambda: [f"{tmp_path}/broken.ttf", str(stix)])
    assert lettering._font_with.__wrapped__("の") == str(stix)
    assert label("鬱") == label(r"\u9b31")
