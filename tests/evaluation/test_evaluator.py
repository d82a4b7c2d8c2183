import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import detkit
from detkit import Counts, Detections, Evaluator, GroundTruth, InputError, Protocol, evaluate
from scenes import coco_scene, save, with_shapes

BOX, FAR = [0, 0, 10, 10], [50, 50, 60, 60]
PROTOCOLS = [
    "coco",
    "voc12",
    Protocol.named("coco", iou_type="segm"),
    Protocol.named("coco", iou_type="keypoints"),
    Protocol.named("coco", class_agnostic=True),
    Protocol.named("ultralytics", max_detections=[5]),
    Protocol.named("lvis-fixed", max_detections=[9]),
]


def assert_same(result, expected):
    np.testing.assert_equal(result.metrics, expected.metrics)
    np.testing.assert_array_equal(result.precision_grid, expected.precision_grid)
    assert (result.classes, result.class_names) == (expected.classes, expected.class_names)
    assert result.counts_per_class() == expected.counts_per_class()
    assert result.best_f1() == expected.best_f1()


def scene(folder, seed, images=12):
    paths = save(folder, *with_shapes(*coco_scene(seed, images), seed))
    return detkit.read_truth(paths[0]), detkit.read_detections(paths[1])


@pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda each: getattr(each, "title", each))
@pytest.mark.parametrize("keep_tables", [False, True])
@pytest.mark.parametrize("seed", [0, 2])
def test_any_split_order_and_repeat_gives_the_bits_of_one_call(
    tmp_path, seed, protocol, keep_tables
):
    truth, found = scene(tmp_path, seed)
    rng, workers = (
        np.random.default_rng(seed),
        [Evaluator(protocol, keep_tables=keep_tables) for _ in range(4)],
    )
    sent = rng.permutation(np.append(truth.all_image_ids, truth.all_image_ids[:5]))
    for batch in np.split(sent, np.sort(rng.integers(len(sent), size=6))):
        workers[rng.integers(3)].update(truth.for_images(batch), found.for_images(batch))
    for worker in workers[1:]:
        workers[0].merge(pickle.loads(pickle.dumps(worker)))
    result, expected = workers[0].compute(), evaluate(truth, found, protocol)
    assert_same(result, expected)
    if keep_tables:
        assert result.counts(0.33) == expected.counts(0.33)
    else:
        with pytest.raises(InputError, match="keep_tables=True"):
            result.counts(0.33)


def as_dicts(truth, found, image, convert=np.asarray):
    objects, guesses = truth.for_image(image), found.for_image(image)
    target = {
        "boxes": objects.xyxy,
        "labels": objects.classes,
        "iscrowd": objects.crowd,
        "area": objects.areas,
    }
    output = {"boxes": guesses.xyxy, "labels": guesses.classes, "scores": guesses.scores}
    target["masks"], output["masks"] = (
        np.asarray(objects.masks),
        np.asarray(guesses.masks)[:, None] * 0.8 + 0.1,
    )
    return [{key: convert(value) for key, value in each.items()} for each in (target, output)]


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("tensors", [False, pytest.param(True, marks=pytest.mark.peers)])
def test_dicts_with_and_without_ids(tmp_path, iou_type, tensors):
    convert = pytest.importorskip("torch").tensor if tensors else np.asarray
    truth, found = scene(tmp_path, 2)
    images, expected = np.sort(truth.all_image_ids), evaluate(truth, found, iou_type=iou_type)
    targets, outputs = zip(
        *(as_dicts(truth, found, image, convert) for image in images), strict=True
    )
    anonymous, given, stated = (
        Evaluator(iou_type=iou_type, keep_tables=index == 0) for index in range(3)
    )
    for part in (slice(5), slice(5, None)):
        anonymous.update(targets[part], outputs[part])
    given.update(targets[::-1], outputs[::-1], image_ids=images[::-1])
    labelled = [
        each | {"image_id": convert([image])} for each, image in zip(targets, images, strict=True)
    ]
    stated.update(labelled + labelled[:1], outputs + outputs[:1])
    for evaluator in (anonymous, given, stated):
        np.testing.assert_equal(evaluator.compute().metrics, expected.metrics)


def test_an_image_with_other_content_is_an_error_that_changes_nothing():
    evaluator, truth = Evaluator(), GroundTruth([BOX], image_ids=1)
    evaluator.update(truth, Detections([BOX], [0.9], image_ids=1))
    for boxes, score, label in [(FAR, 0.9, 0), (BOX, 0.8, 0), (BOX, 0.9, 1)]:
        with pytest.raises(InputError, match="image 1 was sent before"):
            evaluator.update(truth, Detections([boxes, BOX], [score, 1], [label, 0], [1, 2]))
    assert evaluator.compute().counts() == Counts(1, 0, 0)
    evaluator.update(GroundTruth([BOX], image_ids=2), Detections([BOX], [0.9], image_ids=3))
    for _ in range(2):
        evaluator.update(
            [{"boxes": [BOX], "labels": [0]}], [{"boxes": [], "labels": [], "scores": []}]
        )
    assert evaluator.compute().counts() == Counts(1, 1, 3)
    evaluator.reset()
    assert np.isnan(evaluator.compute().metrics["AP"])


def test_bad_input_is_named():
    target, output = {"boxes": [BOX], "labels": [0]}, {"boxes": [BOX], "labels": [0], "scores": [1]}
    for call, message in [
        (lambda: Evaluator().update([output], [target]), "comes first"),
        (lambda: Evaluator().update([target], [output] * 2), "same length"),
        (lambda: Evaluator().update(target, output), "two lists"),
        (lambda: Evaluator().update([target], [output | {"scores": [1, 1]}]), "but 2 scores"),
        (lambda: Evaluator(iou_type="segm").update([target], [output]), "no 'masks'"),
        (lambda: Evaluator().merge(Evaluator("voc07")), "same protocol"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def rank_of_two(rank, folder):
    from torch import distributed

    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    evaluator = Evaluator()
    if rank == 1:
        evaluator.update(
            detkit.read_truth(folder / "truth.json"), detkit.read_detections(folder / "found.json")
        )
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(evaluator.gather().compute()))
    distributed.destroy_process_group()


@pytest.mark.peers
@pytest.mark.slow
def test_two_processes_of_which_one_has_no_images(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    expected = evaluate(*save(tmp_path, *coco_scene(0)))
    pytest.importorskip("torch").multiprocessing.spawn(rank_of_two, (tmp_path,), nprocs=2)
    for rank in range(2):
        assert_same(pickle.loads((tmp_path / f"{rank}.pickle").read_bytes()), expected)


class FatalPath:
    """Kills the first worker that opens it."""

    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        marker = Path(f"{self.path}.killed")
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return str(self.path)


@pytest.mark.peers
@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    dataset, results = coco_scene(0, images=12)
    expected, shards = evaluate(*save(tmp_path, dataset, results)), []
    for image in dataset["images"]:
        (folder := tmp_path / str(image["id"])).mkdir()
        objects, own = (
            [r for r in side if r["image_id"] == image["id"]]
            for side in (dataset["annotations"], results)
        )
        shards.append(save(folder, dataset | {"images": [image], "annotations": objects}, own))
    shards[6] = FatalPath(shards[6][0]), shards[6][1]
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert_same(detkit.evaluate_shards(shards, client), expected)
    assert len(list(tmp_path.rglob("*.killed"))) == 1


@pytest.mark.parametrize("keep_tables", [False, True])
def test_a_batch_without_objects_joins_its_classes_by_name_too(keep_tables):
    truth = GroundTruth([BOX], ["cat"], [1], all_image_ids=[1, 2], ignore=[0])
    found = Detections([BOX, BOX], [0.5, 0.9], 0, [1, 2], class_names=["cat"])
    evaluator = Evaluator(keep_tables=keep_tables)
    for image in (2, 1):
        evaluator.update(truth.for_image(image), found.for_image(image))
    assert evaluator.compute().metrics["AP"] == evaluate(truth, found).metrics["AP"] == 0.5


def test_a_repeated_image_warns_once():
    truth, evaluator = GroundTruth([BOX, BOX], 0, [1, 2], ignore=[1, 0]), Evaluator()
    for images in ([1], [1, 2]):
        evaluator.update(truth.for_images(images), Detections([], []))
    assert evaluator.compute().warnings == evaluate(truth, Detections([], [])).warnings


def test_dicts_may_differ_in_their_flags_but_not_in_their_ids():
    targets = [{"image_id": id, "boxes": [BOX], "labels": [0]} for id in (1, 2)]
    outputs, evaluator = [each | {"scores": [1]} for each in targets], Evaluator()
    with pytest.raises(InputError, match="is 1 in the ground truth, but 2"):
        evaluator.update(targets, outputs[::-1])
    evaluator.update([targets[0] | {"crowd": [1]}, targets[1]], outputs)
    assert evaluator.compute().counts() == Counts(1, 0, 0)


@pytest.mark.parametrize("keep_tables", [False, True])
def test_a_merge_drops_no_other_detections_in_silence(keep_tables):
    truth = GroundTruth([BOX] * 4, 0, [1, 2, 3, 4])
    found = Detections([BOX] * 4, [0.9] * 4, 0, [1, 2, 3, 4])

    def fed(images, detections):
        evaluator = Evaluator(keep_tables=keep_tables)
        evaluator.update(truth.for_images(images), detections)
        return evaluator

    first = fed([1, 2, 3, 4], found[:2])
    with pytest.raises(InputError, match="its own images"):
        first.merge(fed([1, 2, 3, 4], found[2:]))
    assert first.compute().warnings == []

    for score, warning_count in ((0.8999, 0), (0.3, 1)):
        padded = found[[2, 3, 0]].replace(scores=[0.9, 0.9, score])
        result = fed([1, 2], found[:2]).merge(fed([3, 4, 1], padded)).compute()
        assert result.counts(score_threshold=0.5) == Counts(4, 0, 0)
        assert len(result.warnings) == warning_count


@pytest.mark.parametrize(("iou_type", "is_mentioned"), [(None, True), ("bbox", False)])
def test_masks_in_dicts_are_mentioned_if_boxes_are_compared_by_default(iou_type, is_mentioned):
    target = {"boxes": [BOX], "labels": [0], "masks": np.ones((1, 8, 8), bool)}
    evaluator = Evaluator(iou_type=iou_type)
    evaluator.update([target], [target | {"scores": [0.9]}])
    assert ("Both sides have masks" in "".join(evaluator.compute().warnings)) == is_mentioned
