"""The drop-in for torchmetrics, against the original."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import detkit

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:Encountered more than")]
BOTH = ("bbox", "segm")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def ours():
    pytest.importorskip("torchmetrics")
    from detkit.compat.torchmetrics import MeanAveragePrecision

    return MeanAveragePrecision


@pytest.fixture
def theirs():
    return pytest.importorskip("torchmetrics.detection").MeanAveragePrecision


def batch(seed=0, images=9, dtype="float32", box_format="xyxy"):
    """With tied scores, crowds, areas on some images, and images that lack either side."""
    import torch
    from torchvision.ops import box_convert

    rng, preds, target = np.random.default_rng(seed), [], []

    def shapes(xywh, labels):
        xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        inside = (xyxy[:, :2, None] <= np.arange(140)) & (np.arange(140) < xyxy[:, 2:, None])
        masks = inside[:, 1, :, None] & inside[:, 0, None, :] & (np.arange(140) % 4 > 0)
        boxes = box_convert(torch.tensor(xyxy), "xyxy", box_format).to(getattr(torch, dtype))
        return {"boxes": boxes, "masks": torch.tensor(masks), "labels": torch.tensor(labels)}

    for image in range(images):
        xywh, labels = (
            rng.uniform([0, 0, 12, 12], [20, 20, 120, 120], (5, 4)),
            rng.choice([0, 3, 7], 5),
        )
        owners = rng.integers(5, size=0 if image % 7 == 2 else 14)
        found = np.abs(xywh[owners] + rng.normal(size=(len(owners), 4)) * 3)
        preds.append(shapes(found, np.where(rng.random(len(owners)) < 0.1, 9, labels[owners])))
        preds[-1]["scores"] = torch.tensor(rng.random(len(owners)).round(1), dtype=torch.float32)
        count = 0 if image % 7 == 4 else 5
        target.append(shapes(xywh[:count], labels[:count]))
        if image % 2:
            target[-1]["iscrowd"] = torch.tensor(rng.random(count) < 0.2).long()
            target[-1]["area"] = torch.tensor(rng.choice([0.0, 500, 2000, 20000], count))
    return preds, target


def assert_same(result, expected):
    import torch

    assert list(result) == list(expected)
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_same(result[key], value)
        else:
            assert type(result[key]) is type(value)
            tolerance = 1e-15 if getattr(value, "dtype", None) == torch.float64 else 0
            torch.testing.assert_close(
                result[key],
                value,
                rtol=0,
                atol=tolerance,
                msg=lambda text, key=key: f"{key}: {text}",
            )


def scored(kind, *batches, **options):
    metric = kind(**options)
    for each in batches:
        metric.update(*each)
    return metric.compute()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_metrics": True, "extended_summary": True},
        {"iou_type": "segm", "class_metrics": True, "extended_summary": True},
        {"iou_type": BOTH, "class_metrics": True, "extended_summary": True},
        {"average": "micro", "class_metrics": True, "extended_summary": True},
        {"iou_thresholds": [0.75, 0.0, 0.3], "rec_thresholds": [0.1, 0.5, 1.0]},
        {"max_detection_thresholds": [300, 2, 100], "class_metrics": True},
        {
            "backend": "faster_coco_eval",
            "max_detection_thresholds": [1, 2, 3],
            "class_metrics": True,
        },
        {"backend": "faster_coco_eval", "iou_type": BOTH},
    ],
    ids=str,
)
def test_the_same_keys_and_tensors(ours, theirs, options):
    if "backend" in options:
        pytest.importorskip("faster_coco_eval")
    batches = batch(0), batch(1, 3)
    assert_same(scored(ours, *batches, **options), scored(theirs, *batches, **options))


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int64"])
def test_boxes_round_as_in_torchmetrics(ours, theirs, box_format, dtype):
    data = batch(2, 3, dtype, box_format)
    options = {"box_format": box_format, "extended_summary": True}
    assert_same(scored(ours, data, **options), scored(theirs, data, **options))


@pytest.mark.filterwarnings("ignore:The ``compute`` method")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", BOTH])
def test_empty_sides(ours, theirs, iou_type):
    preds, target = batch()
    options = {"iou_type": iou_type, "class_metrics": True}
    for batches in (
        [],
        [([], [])],
        *([([preds[i]], [target[j]])] for i, j in ((2, 2), (4, 4), (2, 4))),
    ):
        assert_same(scored(ours, *batches, **options), scored(theirs, *batches, **options))


def test_masks_alone_warn_of_what_torchmetrics_leaves_out(ours):
    with pytest.warns(detkit.DetkitWarning, match="without objects, and so 14 detections"):
        scored(ours, batch(), iou_type="segm")


def test_caps_without_100_still_give_map(ours, theirs):
    result = scored(ours, batch(), max_detection_thresholds=[1, 10, 50])
    assert result["map"] == scored(theirs, batch())["map"] > 0


def test_micro_holds_for_both_types_beside_class_metrics(ours, theirs):
    options = {"iou_type": BOTH, "average": "micro"}
    result = scored(ours, batch(), class_metrics=True, **options)
    assert result["segm_map"] == scored(theirs, batch(), **options)["segm_map"]


def test_ground_truth_of_negative_size(ours, theirs, torch):
    preds, target = batch()
    target[0]["boxes"][:2] = torch.tensor([[50, 50, 10, 90], [50, 50, 10, 10]])
    assert_same(scored(ours, (preds, target)), scored(theirs, (preds, target)))


def test_in_a_collection(ours, theirs):
    from torchmetrics import MetricCollection

    options = {"a": {}, "b": {"average": "micro"}, "c": {"iou_type": "segm"}}
    collection = MetricCollection({name: ours(**each) for name, each in options.items()})

    def expected(*batches):
        return {
            f"{name}_{key}": value
            for name, each in options.items()
            for key, value in scored(theirs, *batches, **each).items()
        }

    first, second = batch(0, 3), batch(1, 3)
    collection.update(*first)
    assert list(collection.compute_groups.values()) == [["a", "b"], ["c"]]
    collection.update(*second)
    copies = collection.clone(), pickle.loads(pickle.dumps(collection))
    collection.reset()
    for each in copies:
        assert_same(each.compute(), expected(first, second))
    collection.update(*second)
    assert_same(collection.compute(), expected(second))


def test_forward_and_saved_state(ours, theirs, torch):
    metric, first, second = ours(iou_type=BOTH, compute_on_cpu=True), batch(0, 3), batch(1, 3)
    first[0][0]["boxes"].requires_grad_()
    for each in (first, second):
        assert_same(metric(*each), scored(theirs, each, iou_type=BOTH))
    expected = scored(theirs, first, second, iou_type=BOTH)
    first[0][0]["scores"].zero_()  # a training loop may use its buffers again
    assert metric.state_dict() == {}
    metric.persistent(True)
    restored = ours(iou_type=BOTH)
    restored.load_state_dict(metric.to(torch.float16).state_dict())
    restored.update([], [])
    assert_same(restored.compute(), expected)


def test_processes_take_turns_and_may_have_any_number_of_images(ours, theirs, torch):
    preds, target = batch()
    other, idle = ours(iou_type=BOTH), ours(iou_type=BOTH)
    other.update(preds[1::2], target[1::2])
    names = iter(list(other.metric_state)[1:])

    def gather(tensor, group):
        name = next(names)
        return [tensor, *(torch.from_numpy(each._column(name)) for each in (other, idle))]

    metric = ours(iou_type=BOTH, dist_sync_fn=gather, distributed_available_fn=lambda: True)
    metric.update(preds[::2], target[::2])
    assert_same(metric.compute(), scored(theirs, (preds, target), iou_type=BOTH))
    assert sum(map(len, metric.preds_counts)) == 5


@pytest.mark.usefixtures("here")
def test_to_coco_files_and_back(ours):
    metric = ours(iou_type=BOTH)
    metric.update(*batch(0, 4))
    metric.tm_to_coco("saved")
    again = ours.coco_to_tm("saved_preds.json", "saved_target.json", BOTH)
    assert_same(scored(ours, again, iou_type=BOTH, box_format="xywh"), metric.compute())
    assert metric.plot()[1].get_ylim()[1] >= 1


@pytest.mark.parametrize(
    "options",
    [
        {"iou_type": "keypoints"},
        {"box_format": "yxyx"},
        {"average": "weighted"},
        {"backend": "other"},
        {"class_metrics": 1},
        {"iou_thresholds": 0.5},
        {"iou_thresholds": [50]},
        {"rec_thresholds": [1.0, 0.0]},
        {"max_detection_thresholds": [100]},
    ],
    ids=str,
)
def test_bad_arguments(ours, options):
    with pytest.raises(detkit.InputError):
        ours(**options)


def test_a_bad_batch_adds_nothing(ours, torch):
    metric, ([found], [truth]) = ours(), batch(images=1)
    for preds, message in (
        (found, "a list with a dict"),
        ([found, found], "same length"),
        ([truth], "the key 'scores'"),
        ([found | {"scores": found["scores"][1:]}], "14 labels, but 'scores' has the length 13"),
        ([found | {"boxes": found["boxes"].numpy()}], "must be a tensor"),
        ([found | {"boxes": torch.zeros(14, 5)}], "rows of shape"),
        ([found | {"labels": found["scores"]}], "whole numbers"),
    ):
        with pytest.raises(detkit.InputError, match=message):
            metric.update(preds, [truth])
    assert not any(metric.metric_state.values())


def test_the_package_does_not_import_torch():
    code = "import sys, detkit.compat; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
