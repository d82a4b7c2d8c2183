import numpy as np
import pytest

import detkit
import naive
from detkit import GroundTruth, InputError, Resize, heads

ANCHORS = [(20, 60), (60, 20)]


def test_the_textbook_volume():
    truth = GroundTruth([[140, 170, 90, 50]], [1], box_format="cxcywh")
    head = heads.Volume(num_classes=3, input_shape=300)
    volume = detkit.encode_targets(truth, head, 3).volume.reshape(3, 3, 8)
    np.testing.assert_allclose(volume[1, 1], [1, 0.4, 0.7, 0.9, 0.5, 0, 1, 0])
    assert np.count_nonzero(volume) == 6
    for form in (volume, volume[None], volume[:, :, None], volume[None, :, :, None]):
        found = detkit.postprocess(form, heads.Volume(input_shape=300))
        np.testing.assert_allclose(found.xyxy, truth.xyxy, atol=1e-4)


@pytest.mark.parametrize("unit", ["cells", "image", "log"])
def test_decoding_gives_back_all_but_the_collisions(unit):
    rng = np.random.default_rng(0)
    boxes = np.hstack([rng.uniform(0, 200, (90, 2)), rng.uniform(5, 90, (90, 2))])
    boxes[0, :2] = 300, 200
    truth = GroundTruth(
        boxes, rng.integers(3, size=90), rng.choice(["a", "b"], 90), box_format="cxcywh"
    )
    head = heads.Volume(anchors=ANCHORS, num_classes=3, size_unit=unit)
    resizes = [Resize.stretch((200, 300), (128, 160)), Resize.letterbox((200, 300), (128, 160))]
    volume, image_ids, collisions = detkit.encode_targets(truth, head, (8, 5), resize=resizes)
    assert volume.shape == (2, 8, 5, 2, 8)
    assert len(collisions) > 0
    assert (collisions[:, 0] > collisions[:, 1]).all()
    stored = truth[np.setdiff1d(np.arange(90), collisions[:, 0])]
    for form in (volume, volume.reshape(2, 8, 5, 16)):
        found = detkit.decode(form, head, resize=resizes, clip=False, image_ids=image_ids)
        assert detkit.evaluate(stored, found).counts(0.9999) == detkit.Counts(len(stored), 0, 0)


def test_objects_of_one_cell_take_the_anchor_of_their_shape():
    truth = GroundTruth([[50, 50, 70, 30], [50, 50, 25, 50]], [0, 1], box_format="cxcywh")
    head = heads.Volume(anchors=ANCHORS, num_classes=2, input_shape=100)
    assert detkit.encode_targets(truth, head, 1).volume[0, 0, 0, :, 5:].tolist() == [[0, 1], [1, 0]]
    with pytest.raises(InputError, match="outside the input"):
        detkit.encode_targets(GroundTruth([[0, 0, 640, 480]]), head, 1)


def test_the_loss_ignores_all_but_objectness_where_there_is_no_object():
    target = [[1, 0.5, 0.5, 1, 1, 0, 1], [0, *[np.nan] * 6]]
    predicted = [[0.5, 0.5, 0.25, 3, 1, 1, 1], [0.25, 9, 9, 9, 9, 9, 9]]
    loss = detkit.localization_loss(predicted, target)
    assert (loss.objectness, loss.box, loss.classes, loss.total) == (0.3125, 4.0625, 1, 5.375)
    merged = [np.reshape(each, (1, 1, 14)) for each in (predicted, target)]
    assert detkit.localization_loss(*merged, heads.Volume(anchors=2)) == loss
    with pytest.raises(InputError, match="second argument"):
        detkit.localization_loss(target, predicted)


def test_fitted_anchors_find_the_clusters():
    rng, centres = np.random.default_rng(0), np.array([[8, 12], [90, 30], [100, 200]])
    sizes = centres[rng.integers(3, size=600)] * np.exp(rng.normal(0, 0.15, (600, 2)))
    fit = detkit.fit_anchors(sizes, 3, iou_threshold=0.75)
    np.testing.assert_allclose(fit.anchors, centres, rtol=0.05)
    ious = np.array(
        [max(naive.overlap((0, 0, *s), (0, 0, *a)) for a in fit.anchors) for s in sizes]
    )
    assert (fit.mean_iou, fit.recall) == pytest.approx((ious.mean(), (ious >= 0.75).mean()))
    with pytest.raises(InputError, match="distinct"):
        detkit.fit_anchors(GroundTruth([[0, 0, 5, 5]] * 9), 2)
