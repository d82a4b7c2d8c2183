"""Scenes that send NMS down its rarer paths."""

import numpy as np
import pytest

import detkit
import naive
from detkit._kernels.jit import kernel
from detkit._kernels.nms import suppress_by_tree
from detkit.geometry import nms as nms_module
from detkit.geometry.polygons import measure


@kernel
def shapes_by_tree(shapes, order, classes, threshold, cap):
    return suppress_by_tree(shapes.boxes, shapes, order, classes, 2, threshold, cap)


@kernel
def by_tree(boxes, order, classes, threshold, cap):
    """Which otherwise only very large scenes reach."""
    return suppress_by_tree(boxes, None, order, classes, 4, threshold, cap)


SIZES = {
    "two sizes": lambda rng, n: np.where(rng.random((n, 1)) < 0.3, [100, 100], [1, 1]),
    "bars": lambda rng, n: np.where(rng.random((n, 1)) < 0.5, [2000, 0.1], [0.1, 2000]),
    "any size": lambda rng, n: np.exp(rng.uniform(-6, 7, (n, 2))),
}


def ranked(scores):
    return np.argsort(-scores, kind="stable").astype("i4")


def greedy(ious, scores, threshold, classes):
    dropped, keep = np.zeros(len(scores), bool), []
    for best in ranked(scores):
        if not dropped[best]:
            keep.append(best)
            dropped |= (ious[:, best] > threshold) & (classes == classes[best])
    return keep


@pytest.mark.parametrize(("threshold", "dtype"), [(0, "f4"), (0.1, "f8"), (0.5, "f4"), (0.8, "f8")])
@pytest.mark.parametrize("sizes", SIZES)
def test_the_tree_agrees_with_its_twin(sizes, threshold, dtype):
    rng = np.random.default_rng(2)
    size = SIZES[sizes](rng, 1500).repeat(2, axis=0)
    corners = rng.uniform(0, 1000, (1500, 2)).repeat(2, axis=0)
    corners += size * rng.choice([0, 0, 1 / 3, -0.1, 1], size.shape)
    boxes = np.hstack([corners, corners + size]).astype(dtype)
    boxes[:400] = boxes[0]  # more than a leaf holds, and no way to split them
    boxes[400:410, 2] = boxes[400:410, 0]
    scores, classes = rng.random(3000), rng.choice(4, 3000, p=[0.02, 0.9, 0, 0.08]).astype("i4")
    expected = naive.nms(boxes, scores, threshold, classes)
    for cap in (3000, 100):
        keep = by_tree(boxes, ranked(scores), classes, float(threshold), cap)
        assert keep.tolist() == expected[:cap]


def test_a_grid_that_is_given_up_changes_no_answer():
    """The grid suits the large boxes, so that the tiny ones all share a cell."""
    rng = np.random.default_rng(5)
    is_tiny = rng.random((14_000, 1)) < 0.8
    corners = rng.random((14_000, 2)) * np.where(is_tiny, 1, 1e15)
    boxes = np.hstack([corners, corners + np.where(is_tiny, 0.005, 1e14)]).astype("f4")
    scores = rng.random(14_000)
    assert detkit.nms(boxes, scores).tolist() == naive.nms(boxes, scores, 0.5)


@pytest.mark.parametrize("threshold", [0, 0.001, 0.3, 0.5, 0.99])
@pytest.mark.parametrize("scene", ["parallel", "fan", "far away", "triangles", "with squares"])
def test_frames_change_no_answer(scene, threshold):
    rng = np.random.default_rng(3)
    lines = np.column_stack(
        [rng.uniform(0, 300, (600, 2)), np.tile([1000, 1, np.pi / 4], (600, 1))]
    )
    if scene != "parallel":
        lines[:, 4] = rng.uniform(0, np.pi, 600)
    if scene == "with squares":
        lines[::3, 2:4] = 30
    lines = lines.repeat(2, axis=0)
    lines[::4] += rng.normal(size=(300, 5)) * [0.3, 0.3, 3, 0, 0.001]
    polygons = detkit.to_polygons(lines) + (1e9 if scene == "far away" else 0)
    if scene == "triangles":
        polygons[:, 3] = polygons[:, 2]
    scores, classes = rng.random(1200), rng.choice(2, 1200, p=[0.9, 0.1])
    expected = greedy(detkit.rotated_iou(polygons, polygons), scores, threshold, classes)
    assert detkit.rotated_nms(polygons, scores, threshold, classes=classes).tolist() == expected
    shapes, codes = measure(polygons), classes.astype("i4")
    keep = shapes_by_tree(shapes, ranked(scores), codes, float(threshold), 1200)
    assert keep.tolist() == expected


@pytest.mark.parametrize("method", ["gaussian", "linear"])
def test_long_soft_nms_returns_to_python_and_goes_on_where_it_was(method, monkeypatch):
    rng = np.random.default_rng(4)
    corners = rng.uniform(0, 1500, (12_000, 2))
    boxes, scores = np.hstack([corners, corners + 20]), rng.random(12_000)
    classes = np.arange(12_000) // 4000
    decay, pauses = nms_module.decay_scores, []

    def watched(*arguments):
        pauses.append(decay(*arguments))
        return pauses[-1]

    monkeypatch.setattr(nms_module, "decay_scores", watched)
    expected = {}
    for rows in np.arange(12_000).reshape(3, -1):
        keep, lowered = detkit.soft_nms(boxes[rows], scores[rows], method=method)
        expected.update(zip(rows[keep], lowered, strict=True))
    assert pauses == [(1, 0)] * 3  # one class alone takes a single call
    keep, lowered = detkit.soft_nms(boxes, scores, method=method, classes=classes)
    assert any(picked for _, picked in pauses)
    assert dict(zip(keep, lowered, strict=True)) == expected
