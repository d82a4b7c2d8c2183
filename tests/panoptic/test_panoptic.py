import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit.formats.label_maps.runs import read_segment_ids

CLASSES = {"things": {1: "cat", 2: "dog"}, "stuff": {5: "sky"}}


def scene(seed, noise=0.15):
    """Blocks of segments, with crowds and void; the prediction has other ids and some errors."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(7, size=(3, 4)).repeat(3, 0).repeat(3, 1)
    classes, crowds = rng.choice([1, 2, 5], 9), rng.random(9) < 0.25
    found = np.where(rng.random(truth.shape) < noise, rng.integers(9, size=truth.shape), truth)
    found = np.where(found == 3, 4, found)

    def image(labels, step, is_truth):
        segments = [
            {"id": int(key * step), "category_id": int(classes[key])}
            | ({"iscrowd": int(crowds[key]), "area": int(area)} if is_truth else {})
            for key, area in zip(*np.unique(labels, return_counts=True), strict=True)
            if key
        ]
        return labels * step, segments

    return image(truth, 70_001, True), image(found, 259, False)


def scenes(count, noise=0.15):
    return [list(side) for side in zip(*(scene(seed, noise) for seed in range(count)), strict=True)]


def slow_sums(truths, predictions):
    sums = {key: np.zeros(4) for key in (1, 2, 5)}
    for (truth, true_info), (found, found_info) in zip(truths, predictions, strict=True):
        matched = set()
        for true in (each for each in true_info if not each["iscrowd"]):
            outcome = [0, 0, 1, 0]
            for each in found_info:
                a, b = truth == true["id"], (found == each["id"]) & (truth != 0)
                iou = (a & b).sum() / (a | b).sum()
                if iou > 0.5 and each["category_id"] == true["category_id"]:
                    outcome = [1, 0, 0, iou]
                    matched.add(each["id"])
            sums[true["category_id"]] += outcome
        crowds = {each["category_id"]: each["id"] for each in true_info if each["iscrowd"]}
        for each in found_info:
            ignored = np.isin(truth[found == each["id"]], [0, crowds.get(each["category_id"], 0)])
            sums[each["category_id"]][1] += each["id"] not in matched and ignored.mean() <= 0.5
    return sums


def save(name, images, mode="RGB"):
    Path(name).mkdir(exist_ok=True)
    for at, (ids, _) in enumerate(images):
        keys, indices = np.unique(ids, return_inverse=True)
        image = Image.fromarray(indices.reshape(ids.shape).astype(np.uint8))
        image.putpalette((keys[:, None] >> [0, 8, 16] & 255).ravel().tolist())
        image.convert(mode).save(f"{name}/{at}.png")
    annotations = [
        {"image_id": at, "file_name": f"{at}.png", "segments_info": segments}
        for at, (_, segments) in enumerate(images)
    ]
    categories = [
        {"id": key, "name": label, "isthing": int(kind == "things")}
        for kind, names in CLASSES.items()
        for key, label in names.items()
    ]
    path = Path(f"{name}.json")
    path.write_text(json.dumps({"annotations": annotations, "categories": categories}))
    return path


@pytest.mark.parametrize("name", ["built_50", "coco_sample", "rules"])
def test_equals_panopticapi(shared, cli, name):
    folder = shared / f"corpus/panoptic_{name}"
    case = json.loads((folder / "expected.json").read_text())
    truth = folder / case["gt"] if "gt" in case else folder.parent / case["gt_in_corpus"]
    data = cli("eval-panoptic", truth, folder / case["pred"], "--json").json
    for group, ending in (("All", ""), ("Things", "_things"), ("Stuff", "_stuff")):
        ours = {key: data["metrics"][key.upper() + ending] for key in ("pq", "sq", "rq")}
        ours["n"] = data["class_counts"][group.lower()]
        assert ours == pytest.approx(case["pq"][group], abs=1e-12)
    scored = {str(each["id"]): each for each in data["classes"] if each["PQ"] is not None}
    assert scored.keys() == case["pq"]["per_class"].keys()
    for key, expected in case["pq"]["per_class"].items():
        ours = {name.lower(): value for name, value in scored[key].items()}
        assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    assert data["warnings"] == []


@pytest.mark.parametrize("noise", [0, 0.15, 0.4])
def test_equals_the_slow_twin(noise):
    sides = scenes(60, noise)
    result = detkit.evaluate_panoptic(*sides, **CLASSES)
    for key, (tp, fp, fn, iou) in slow_sums(*sides).items():
        own = result.per_class[key]
        assert (own["tp"], own["fp"], own["fn"]) == (tp, fp, fn)
        assert own["PQ"] == pytest.approx(iou / (tp + fp / 2 + fn / 2), abs=1e-12)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
@pytest.mark.usefixtures("here")
def test_files_equal_arrays(mode):
    truth, found = scenes(5)
    result = detkit.evaluate_panoptic(save("t", truth, mode), save("p", found, mode))
    assert result.per_class == detkit.evaluate_panoptic(truth, found, **CLASSES).per_class


def test_the_outputs_of_transformers_and_detectron2():
    truth, found = scenes(4)
    expected = detkit.evaluate_panoptic(truth, found, **CLASSES).metrics
    transformers = [
        {
            "segmentation": np.where(ids, ids, -1).astype(np.float32),
            "segments_info": 2
            * [{"id": s["id"], "label_id": np.int64(s["category_id"])} for s in info],
        }
        for ids, info in found
    ]
    for form in (transformers, [{"panoptic_seg": each} for each in found]):
        assert detkit.evaluate_panoptic(truth, form, **CLASSES).metrics == expected


def test_ids_that_transformers_reuses_after_fusing():
    ids = np.array([[1, 2]])
    sky, cat = {"id": 1, "label_id": 5, "was_fused": True}, {"id": 2, "label_id": 1}
    cat["was_fused"] = False
    truth = [(ids, [sky, cat])]
    assert detkit.evaluate_panoptic(truth, [(ids, [sky, cat, sky])], **CLASSES).metrics["PQ"] == 1
    with pytest.raises(detkit.InputError, match="two segments have id 2.*label_ids_to_fuse"):
        detkit.evaluate_panoptic(truth, [(ids, [sky, cat, sky, cat])], **CLASSES)


def test_things_and_stuff_that_are_numbered_separately():
    truth, (ids, info) = scene(0)
    right = [each | {"isthing": each["category_id"] != 5} for each in info]
    assert detkit.evaluate_panoptic([truth], [(ids, right)], **CLASSES).metrics["PQ"] > 0
    wrong = [each | {"isthing": False, "category_id": 1} for each in info]
    with pytest.raises(detkit.InputError, match="numbers things and stuff separately"):
        detkit.evaluate_panoptic([truth], [(ids, wrong)], **CLASSES)


@pytest.mark.peers
def test_equals_torchmetrics():
    torch = pytest.importorskip("torch")
    peer = pytest.importorskip("torchmetrics.functional.detection")
    rng = np.random.default_rng(0)
    blocks = np.stack([rng.choice([1, 2, 5, 9], (6, 3, 3)), rng.integers(3, size=(6, 3, 3))], -1)
    truth = torch.tensor(blocks.repeat(5, 1).repeat(5, 2))
    found = truth.roll(1, 2)
    found[found == 9] = 2  # unlike panopticapi, torchmetrics forgives pixels predicted as void
    expected = peer.panoptic_quality(found, truth, {1, 2}, {5}, return_sq_and_rq=True)
    ours = detkit.evaluate_panoptic(truth, found, **CLASSES).metrics
    assert [ours["PQ"], ours["SQ"], ours["RQ"]] == pytest.approx(expected.tolist(), abs=1e-6)


def test_pairs_merge_stuff_and_refuse_what_is_ambiguous():
    truth = np.array([[[5, 0], [5, 1], [5, 2], [9, 0]]])
    found = np.array([[[5, 7], [5, 7], [5, 7], [5, 7]]])
    result = detkit.evaluate_panoptic([truth], [found], **CLASSES)
    assert result.to_dict("val/", per_class=True) == {
        f"val/{name}{ending}": 1 for name in ("PQ", "SQ", "RQ") for ending in ("", "_stuff", "/sky")
    }
    with pytest.raises(detkit.InputError, match=r"For one image pass \[image\]"):
        detkit.evaluate_panoptic(truth, found, **CLASSES)
    with pytest.raises(detkit.InputError, match="category 9 .*allow_unknown_categories"):
        detkit.evaluate_panoptic([found], [truth], **CLASSES)
    result = detkit.evaluate_panoptic([found], [truth], **CLASSES, allow_unknown_categories=True)
    assert result.metrics["PQ"] == 0.75


def test_batches_merge_pickle_and_reset():
    truth, found = scenes(7)
    first, second = detkit.PanopticEvaluator(**CLASSES), detkit.PanopticEvaluator(**CLASSES)
    first.update(truth[:4], found[:4], range(4))
    second.update(truth[3:], found[3:], range(3, 7))
    result = first.merge(pickle.loads(pickle.dumps(second))).compute()
    assert result.metrics == detkit.evaluate_panoptic(truth, found, **CLASSES).metrics
    assert not result.warnings
    assert "Panoptic quality of 7 images" in detkit.summary(result)
    first.reset()
    assert first.compute().to_dict() == {}
    with pytest.raises(detkit.InputError, match="same things and stuff"):
        first.merge(detkit.PanopticEvaluator([1]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda truth, found: found.pop(), "no prediction for image 1"),
        (lambda truth, found: found[0][1].pop(), "in the map, but not in segments_info"),
        (lambda truth, found: found[0][1].append({"id": 9, "category_id": 1}), "not in the map"),
        (lambda truth, found: found[0][1][0].update(category_id=0), "has class 0"),
        (lambda truth, found: found[0][1][0].pop("id"), "missing required field id"),
        (lambda truth, found: truth[0][1][0].update(id=0), "id 0, which is void"),
        (lambda truth, found: truth[0][0].fill(3), "order of the channels"),
        (lambda truth, found: found.insert(0, (found[0][0].T, found[0][1])), "has size"),
    ],
)
@pytest.mark.usefixtures("here")
def test_bad_files(cli, spoil, message):
    spoil(*(sides := scenes(2)))
    assert message in cli("eval-panoptic", save("t", sides[0]), save("p", sides[1])).error


@pytest.mark.usefixtures("here")
def test_stale_areas_change_nothing():
    truth, found = scenes(3)
    expected = detkit.evaluate_panoptic(truth, found, **CLASSES).metrics
    for segment in truth[1][1]:
        segment["area"] //= 2
    with pytest.warns(detkit.DetkitWarning, match=r"In 1 image \(1\), a true segment's area"):
        assert detkit.evaluate_panoptic(save("t", truth), save("p", found)).metrics == expected


@pytest.mark.usefixtures("here")
def test_interval_baseline_export_and_gates(cli):
    truth, found = scenes(20)
    command = "eval-panoptic", save("t", truth), save("p", found)
    old = save("old", scenes(20, 0.4)[1])
    data = cli(*command, "--interval", "--baseline", old, "-o", "out.csv", "--json").json
    assert 0 < data["interval"][0] < data["metrics"]["PQ"] < data["interval"][1] < 1
    assert data["comparison"]["verdict"] == "better"
    assert Path("out.csv").read_text().startswith("id,name,kind,PQ,SQ,RQ,tp,fp,fn\n1,cat,thing,")
    gates = ("PQ=0.1", "sky:rq=0.1", "*:PQ=0.99", "cat:kind=1")
    assert [cli(*command, "--fail-under", each).status for each in gates] == [0, 0, 1, 2]


def test_intervals_cover_the_value_on_many_images():
    truth, found = scenes(1200)
    whole, covered = detkit.evaluate_panoptic(truth, found, **CLASSES).metrics["PQ"], []
    for part in (slice(start, start + 30) for start in range(0, 1200, 30)):
        result = detkit.evaluate_panoptic(truth[part], found[part], **CLASSES)
        low, high = detkit.panoptic_interval(result, draws=128)
        covered.append(low < whole < high and high - low < 0.25)
    assert np.mean(covered) >= 0.875
    few = detkit.evaluate_panoptic(truth[:3], found[:3], **CLASSES)
    assert detkit.panoptic_interval(few) == (0, 1)
    with pytest.raises(detkit.InputError, match="same classes, images"):
        detkit.compare_panoptic(few, result)


def test_a_comparison_pairs_images_by_id():
    truth, found = scenes(12)
    backward = detkit.PanopticEvaluator(**CLASSES)
    backward.update(truth[::-1], found[::-1], range(12)[::-1])
    forward = detkit.evaluate_panoptic(truth, found, **CLASSES)
    assert detkit.compare_panoptic(forward, backward.compute()).interval == pytest.approx((0, 0))


@pytest.mark.parametrize("width", [1, 16, 17, 100])
def test_a_png_is_read_as_its_runs(tmp_path, width):
    rng = np.random.default_rng(width)
    ids = rng.choice([0, 1, 256, 2**16, 2**24 - 1], 200).repeat(rng.integers(1, 60, 200))
    ids = ids[: 3 * width].reshape(3, width)
    Image.fromarray(np.uint8(ids[..., None] >> [0, 8, 16] & 255)).save(tmp_path / "a.png")
    runs = read_segment_ids(tmp_path / "a.png")
    assert runs.values.repeat(np.diff(runs.ends, prepend=0)).tolist() == ids.ravel().tolist()
