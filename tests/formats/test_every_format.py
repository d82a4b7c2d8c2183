"""What holds for every format in the registry."""

import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

import detkit
from detkit import GroundTruth, InputError, read_detections, read_truth
from detkit.formats.format import DETECTIONS as FOUND_SIDE
from detkit.formats.format import TRUTH
from detkit.formats.registry import format_names
from label_files import BOX, DETECTIONS, HEIGHT, TRUTHS, WIDTH, photo, put

pytestmark = pytest.mark.usefixtures("here")
IMAGES = GroundTruth([], all_image_ids=[1], image_names=["p1.jpg"], image_shapes=(HEIGHT, WIDTH))
CASES = [*((TRUTH, kind) for kind in TRUTHS), *((FOUND_SIDE, kind) for kind in DETECTIONS)]


def format_of(kind):
    return kind.replace(",", "").split()[0]


def sample(side, kind):
    return (TRUTHS if side == TRUTH else DETECTIONS)[kind]


def read(side, kind, path, **options):
    if side == TRUTH:
        return read_truth(path, **options)
    return read_detections(path, None if kind == "mot" else IMAGES, **options)


def test_each_has_a_sample():
    for side in (TRUTH, FOUND_SIDE):
        assert {format_of(kind) for own, kind in CASES if own == side} == set(format_names(side))


@pytest.mark.parametrize(("side", "kind"), CASES)
def test_a_file_its_folder_and_their_archives_read_alike(side, kind):
    name, content = sample(side, kind)
    for folder in ("set", "outer/deep/er"):
        (
            put(f"{folder}/{name}", content),
            photo(f"{folder}/p1.jpg"),
            put(f"{folder}/README.txt", "Hi"),
        )
    archives = [
        shutil.make_archive(f"{folder}_", form, folder)
        for folder in ("set", "outer")
        for form in ("zip", "gztar")
    ]
    for path in (f"set/{name}", "set", "outer", *archives):
        for options in ({}, {"format": format_of(kind)}):
            table = read(side, kind, path, **options)
            np.testing.assert_allclose(table.xyxy, [BOX])
            assert (table.origin.format, table.warnings) == (format_of(kind), ())
            assert side == TRUTH or table.scores.tolist() == [0.9]


@pytest.mark.parametrize(("side", "kind"), CASES)
def test_a_damaged_file_gives_a_table_or_an_input_error(side, kind):
    name, content = sample(side, kind)
    whole = Path(put(f"set/{name}", content)).read_bytes() * (1 + name.endswith("txt"))
    rng, outcomes = np.random.default_rng(zlib.crc32(kind.encode())), set()
    insertions = (
        b'|-|-1|0|nan|1e999|1e300|%b| |\n|,|"|\0|\xff|null|[|[]|{}|<|\\udce9|\xc2\xb2|true'
        % (b"9" * 30)
    )
    insertions = insertions.split(b"|")
    for attempt in range(int(os.environ.get("FUZZ_ROUNDS", 250))):
        damaged = bytearray(whole)
        for start in rng.integers(len(damaged), size=attempt and rng.integers(1, 4)):
            damaged[start : start + rng.integers(6)] = insertions[rng.integers(len(insertions))]
        put(f"set/{name}", bytes(damaged))
        try:
            table = read(side, kind, "set", **({"format": format_of(kind)} if attempt % 2 else {}))
            assert np.isfinite(table.boxes).all()
            assert all(
                each is None or len(each) == len(table) for each in (table.masks, table.polygons)
            )
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.json",
            {"description": "", "size": {"width": 9}, "objects": [{"id": 1, "classTitle": "a"}]},
        ),
        (
            "a.json",
            {"info": {}, "categories": {"label": {}}, "items": [{"id": "a", "annotations": []}]},
        ),
        ("a.json", [{"name": "a.jpg", "labels": [{"id": 1, "box2d": {"x1": 1}}]}]),
        ("a.xml", "<dataset><images><image file='a.jpg'/></images></dataset>"),
        ("a.txt", "0--Parade/a.jpg\n1\n449 330 122 149 0 0 0 0 0 0\n"),
        ("a.csv", "when,what\n1,2\n"),
        ("a.odgt", '{"ID": "1", "gtboxes": []}\n{"ID": "2", "gtboxes": []}\n'),
        ("a.bin", b"\x80\x04\x95"),
    ],
)
def test_an_unknown_file_is_called_unknown(name, content):
    for reader in (read_truth, read_detections):
        with pytest.raises(InputError, match="unknown format.*coco, yolo"):
            reader(put(name, content))


def test_the_sides_are_told_apart():
    with pytest.raises(InputError, match="VOC XML ground truth, which has no scores"):
        read_detections(put(*TRUTHS["voc"]))
    with pytest.raises(InputError, match="Darknet JSON detections"):
        read_truth(put(*DETECTIONS["darknet"]))


def awkward(seed):
    rng = np.random.default_rng(seed)
    classes = ["=1+1", "no", "café <&>", 'a "b", c', "'x", "7 up", "猫", "x" * 300]
    files = [
        "a b.jpg",
        "-1.png",
        "é.JPG",
        "a.b.c.jpg",
        "x/same.jpg",
        "y/same.jpg",
        "test.jpg",
        "007.jpg",
    ]
    count = int(rng.integers(1, 30))
    corners = np.sort(rng.random((count, 2, 2)) * [WIDTH, HEIGHT], axis=1).reshape(-1, 4)
    return GroundTruth(
        corners if seed % 2 else corners.round(),
        rng.integers(len(classes), size=count) * (1 + seed % 3),
        rng.integers(len(files) - 1, size=count) * 10**11,
        class_names={
            key * (1 + seed % 3): name for key, name in enumerate(rng.permutation(classes).tolist())
        },
        crowd=rng.random(count) < 0.2 * (seed % 4 == 0),
        ignore=rng.random(count) < 0.2 * (seed % 5 == 0),
        all_image_ids=np.arange(len(files)) * 10**11,
        image_names=rng.permutation(files).tolist(),
        image_shapes=(HEIGHT, WIDTH),
    )


def described(table, names, flags):
    labels = [(table.class_names or {}).get(key, key) for key in table.classes.tolist()]
    own = [getattr(table, flag).tolist() for flag in flags]
    return sorted(zip(names, labels, table.xyxy.round(6).tolist(), *own, strict=True))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("target", ["coco", "csv", "voc", "yolo"])
def test_ground_truth_reads_back_the_same_or_its_loss_is_stated(target, seed):
    truth = awkward(seed)
    losses = " ".join(detkit.write_truth(truth, "out", target))
    for name in truth.image_names.tolist() if target == "yolo" else ():
        photo(f"out/images/{name}")
    again = read_truth("out")
    truth = truth[~truth.crowd] if "Crowds are left out" in losses else truth
    truth = truth.replace(boxes=truth.boxes.round()) if "rounded" in losses else truth
    lost = {"crowd": "crowds" in losses, "ignore": "difficult" in losses}
    flags = [flag for flag, is_lost in lost.items() if not is_lost]
    first, second = (
        described(each, each.file_names_of(each.image_ids).tolist(), flags)
        for each in (truth, again)
    )
    assert first == second
    assert sorted(again.image_names.tolist()) == sorted(truth.image_names.tolist())
    assert (
        "class ids" in losses or target in ("csv", "voc") or again.class_names == truth.class_names
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
def test_detections_read_back_to_the_bit(suffix, seed):
    truth = awkward(seed)
    scores = np.random.default_rng(seed).random(len(truth)).astype("f4" if seed % 2 else "f8")
    found = detkit.Detections(
        truth.boxes, scores, truth.classes, truth.image_ids, class_names=truth.class_names
    )
    names = dict(zip(truth.all_image_ids.tolist(), truth.image_names.tolist(), strict=True))
    assert (
        detkit.write_detections(found, f"out{suffix}", file_names=names if seed % 3 else None) == []
    )
    again = read_detections(f"out{suffix}", truth)
    for column in ("xywh", "scores", "classes", "image_ids"):
        np.testing.assert_array_equal(getattr(again, column), getattr(found, column))
