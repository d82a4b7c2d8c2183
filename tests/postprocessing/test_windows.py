import weakref

import numpy as np
import pytest

import detkit
from detkit import Detections, InputError


def test_windows_cover_the_image_or_keep_whole_strides():
    windows = detkit.sliding_windows((4, 9), 4, 3)
    assert windows.tolist() == [[0, 0, 4, 4], [3, 0, 7, 4], [5, 0, 9, 4]]
    assert detkit.sliding_windows((4, 9), 4, 3, cover=False).tolist() == windows[:2].tolist()
    assert detkit.sliding_windows((4, 9), 4, 3, scales=0.5).tolist() == [[0, 0, 8, 4], [1, 0, 9, 4]]
    assert detkit.sliding_windows((4, 9), 5, 1, cover=False).shape == (0, 4)
    with pytest.raises(InputError, match="larger stride"):
        detkit.sliding_windows((10**6, 10**6), 4, 1)


def label_map(seed):
    """Discs and bars, some touching, and some longer than a tile."""
    rng, labels = np.random.default_rng(seed), np.zeros((300, 420), np.uint8)
    y, x = np.indices(labels.shape)
    shapes = [np.abs(y - 0.3 * x - 20) < 4, (np.abs(y - 230) < 60) & (np.abs(x - 150) < 110)]
    shapes += [
        np.hypot(y - rng.uniform(0, 300), x - rng.uniform(0, 420)) < rng.uniform(3, 25)
        for _ in range(60)
    ]
    for shape in shapes:
        if not labels[shape].any():
            labels[shape] = labels.max() + 1
    return labels


def perfect_detector(tile):
    masks = tile == np.setdiff1d(tile, 0)[:, None, None]
    return Detections(None, masks.mean(axis=(1, 2)), masks=masks)


@pytest.mark.parametrize("seed", range(8))
def test_every_object_comes_out_once_and_whole(seed):
    labels = label_map(seed)
    expected = perfect_detector(labels)
    found = detkit.detect_tiled(labels, perfect_detector, (100, 120), image_id="map")
    assert sorted(found.xyxy.tolist()) == sorted(expected.xyxy.tolist())
    assert (detkit.mask_iou(found.masks, expected.masks).max(axis=0) == 1).all()
    assert set(found.image_ids) == {"map"}
    assert (np.diff(found.scores) <= 0).all()


TILES = [[0, 0, 100, 100], [60, 0, 160, 100]]


def test_overlapping_neighbours_and_other_classes_stay_apart():
    left = Detections(
        [[65, 10, 85, 50], [70, 10, 90, 50], [70, 60, 90, 90]], [0.9, 0.8, 0.7], [0, 0, 1]
    )
    right = Detections(
        [[11, 10, 31, 50], [6, 10, 26, 50], [10, 60, 30, 90]], [0.95, 0.5, 0.6], [0, 0, 2]
    )
    found = detkit.merge_tiles([left, right], TILES)
    assert (found.xyxy[:, 0].tolist(), found.classes.tolist()) == ([71, 65, 70, 70], [0, 0, 1, 2])


def test_polygons_and_keypoints_follow():
    left = Detections(None, [0.5], polygons=[[70, 20, 60, 10, 0]], keypoints=[[[50, 20]]])
    right = Detections(None, [0.9], polygons=[[35, 20, 70, 10, 0]], keypoints=[[[60, 20]]])
    found = detkit.merge_tiles([left, right], TILES)
    np.testing.assert_allclose(
        detkit.to_rotated_boxes(found.polygons), [[85, 20, 90, 10, 0]], atol=1e-9
    )
    assert found.keypoints.tolist() == [[[120, 20, 1]]]


def test_edges():
    assert len(detkit.detect_tiled(np.zeros((50, 900)), lambda _: Detections([], []))) == 0
    with pytest.raises(InputError, match="overlap"):
        detkit.detect_tiled(np.zeros((9, 9)), perfect_detector, overlap=0)
    with pytest.raises(InputError, match="Detections"):
        detkit.detect_tiled(np.zeros((9, 9)), lambda _: None)


def test_cut_objects_that_barely_touch_stay_apart():
    parts = [Detections([[10, 0, 100, 50]], [1]), Detections([[0, 49, 90, 99]], [1])]
    assert len(detkit.merge_tiles(parts, TILES)) == 2
    with pytest.raises(InputError, match="must overlap"):
        detkit.merge_tiles(parts, [[0, 0, 100, 100], [100, 0, 200, 100]])


@pytest.mark.parametrize("column", ["polygons", "masks"])
def test_slanting_neighbors_are_told_apart_by_shape(column):
    """Each tile finds one of two bars, whose boxes nearly coincide."""

    def bar(x):
        if column == "polygons":
            return Detections(None, [0.9], polygons=[[x, 50, 36, 3, np.pi / 4]])
        down, across = np.indices((100, 100)) - np.reshape([50, x], (2, 1, 1))
        return Detections(None, [0.9], masks=[(abs(down - across) < 2) & (abs(down) < 13)])

    assert len(detkit.merge_tiles([bar(77), bar(83 - 60)], TILES)) == 2
    assert len(detkit.merge_tiles([bar(77), bar(77 - 60)], TILES)) == 1


def piece_in(tile, polygon):
    """The rectangle along a polygon's long side that encloses what a tile sees of it."""
    steps = np.linspace(0, 1, 31)[:, None, None]
    near, far = (polygon[a] + steps * (polygon[b] - polygon[a]) for a, b in ((0, 1), (3, 2)))
    points = (near + steps[:, 0] * (far - near)).reshape(-1, 2)
    seen = points[((points >= tile[:2]) & (points <= tile[2:])).all(axis=1)]
    if len(seen) == len(points):
        return [polygon - tile[:2]]
    if len(seen) < 0.1 * len(points):
        return []
    along = max(np.diff(polygon, axis=0), key=np.linalg.norm)
    outline = np.vstack([seen.mean(axis=0), seen.mean(axis=0) + along / 1000, seen]) - tile[:2]
    return list(detkit.to_polygons(detkit.to_rotated_boxes([outline])))


@pytest.mark.parametrize(("side", "stride"), [(320, 256), (256, 192), (640, 512)])
def test_every_parked_truck_comes_out_once(shared, side, stride):
    lines = (shared / "corpus/dota_obb/labelTxt/P0007.txt").read_text().splitlines()[2:]
    trucks = np.array([line.split()[:8] for line in lines], float).reshape(-1, 4, 2)
    tiles = detkit.sliding_windows(trucks.max(axis=(0, 1))[::-1].astype(int) + 1, side, stride)
    pieces = [[piece for truck in trucks for piece in piece_in(tile, truck)] for tile in tiles]
    parts = [
        Detections(None, np.ones(len(each)), polygons=np.reshape(each, (-1, 4, 2)))
        for each in pieces
    ]
    merged = detkit.merge_tiles(parts, tiles).polygons
    assert len(merged) == len(trucks) == 158
    assert detkit.rotated_iou(trucks, merged).max(axis=1).min() > 0.7


def as_list(tiles):
    return [perfect_detector(tile) for tile in tiles]


def as_one_table(tiles):
    parts = [part.replace(image_ids=place) for place, part in enumerate(as_list(tiles))]
    return Detections.concatenate(parts[::-1])


@pytest.mark.parametrize("detector", [as_list, as_one_table])
@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_batches_change_nothing(detector, batch_size):
    labels = label_map(0)
    labels[:110, :130] = 0  # a tile with nothing on it
    expected = detkit.detect_tiled(labels, perfect_detector, (100, 120))
    found = detkit.detect_tiled(labels, detector, (100, 120), batch_size=batch_size)
    assert found.xyxy.tolist() == expected.xyxy.tolist()
    assert found.masks.to_rle() == expected.masks.to_rle()


def test_a_sliceable_image_is_held_one_batch_at_a_time():
    alive, sizes = [], []

    class Slide:
        shape = (3000, 2000, 3)

        def __getitem__(self, window):
            tile = np.zeros([side.stop - side.start for side in window] + [3], np.uint8)
            alive.append(weakref.ref(tile))
            assert sum(each() is not None for each in alive) <= 5
            return tile

    def detector(tiles):
        sizes.append(len(tiles))
        return [Detections([[300, 300, 310, 310]], [1])] * len(tiles)

    assert len(detkit.detect_tiled(Slide(), detector, batch_size=5)) == 24
    assert sizes == [5, 5, 5, 5, 4]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Detections([[0, 0, 1, 1]], [1], image_ids=2), "0 to 1; got 2"),
        (Detections([[0, 0, 1, 1]], [1], image_ids="a.jpg"), "places in the batch"),
        ([Detections([], [])], "for each tile"),
        (None, "for each tile"),
    ],
)
def test_an_answer_that_does_not_fit_the_batch_is_refused(answer, message):
    with pytest.raises(InputError, match=message):
        detkit.detect_tiled(np.zeros((30, 30)), lambda _: answer, 10, batch_size=2)
