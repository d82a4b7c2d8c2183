import io
import json

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit.formats.label_maps.color_tables import ColorTable

TRUTH, PREDICTED = np.uint8([[0, 0, 1, 1]] * 2), np.uint8([[0, 1, 1, 1]] * 2)
COLOURS = np.uint8([[0, 0, 0], [200, 10, 30]])


def with_palette(labels, colours=COLOURS):
    image = Image.fromarray(labels).convert("P")
    image.putpalette(colours.ravel().tolist())
    return image


@pytest.fixture
def score(tmp_path, cli):
    def run(truth, predicted, *options, names=("a.png", "a.PNG")):
        for folder, content, name in zip("tp", (truth, predicted), names, strict=True):
            (tmp_path / folder).mkdir(exist_ok=True)
            path = tmp_path / folder / name
            if name.endswith("npy"):
                np.save(path, content)
            else:
                (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(
                    path
                )
        return cli("eval-semantic", tmp_path / "t", tmp_path / "p", *options, "--json")

    return run


@pytest.mark.parametrize(
    ("truth", "predicted", "name"),
    [
        (with_palette(TRUTH), PREDICTED, "a.png"),
        (TRUTH * 255, PREDICTED * 255, "a.bmp"),
        (TRUTH * 255, PREDICTED, "a.npy"),
        (TRUTH, np.dstack([PREDICTED * 255] * 3), "a.png"),
        (TRUTH.astype(bool), np.eye(2)[PREDICTED], "a.npy"),
        (TRUTH * np.uint16(26_000), PREDICTED * np.uint16(26_000), "a.tif"),
        (np.hstack([TRUTH, [[255]] * 2]).astype("u1"), np.hstack([PREDICTED, [[0]] * 2]), "a.npy"),
    ],
)
def test_every_form_of_a_mask(score, truth, predicted, name):
    data = score(truth, predicted, names=("a.png", name)).json
    assert [each["iou"] for each in data["classes"]] == [1 / 2, 2 / 3]
    assert (data["metrics"]["accuracy"], data["worst_images"][0]["mean_iou"]) == (
        0.75,
        data["metrics"]["mean_iou"],
    )


@pytest.mark.parametrize(
    "table",
    [
        "name,r,g,b\nsky, 0, 0, 0\nroad 2, 200, 10, 30",
        "# label:color_rgb:parts\nsky:0,0,0::\nroad 2:200,10,30::",
        "id;name;blue;green;red\n0;sky;0;0;0\n1;road 2;30;10;200",
        '{"classes": [{"title": "sky", "color": "#000000"},'
        ' {"title": "road 2", "color": "#C80A1E"}]}',
    ],
)
def test_colour_masks(score, tmp_path, table):
    (tmp_path / "colours").write_text(table)
    data = score(
        COLOURS[TRUTH], with_palette(1 - PREDICTED, COLOURS[::-1]), "--colors", tmp_path / "colours"
    ).json
    assert [(each["name"], each["iou"]) for each in data["classes"]] == [
        ("sky", 1 / 2),
        ("road 2", 2 / 3),
    ]


def smeared():
    mask, stream = (np.hypot(*np.indices((64, 64)) - 30) < 20).astype(np.uint8) * 255, io.BytesIO()
    Image.fromarray(mask).save(stream, "JPEG")
    return np.asarray(Image.open(stream))


@pytest.mark.parametrize(
    ("truth", "predicted", "name", "message"),
    [
        (TRUTH, PREDICTED, "b.png", "no prediction for 'a'"),
        (TRUTH, PREDICTED[:, :3], "a.png", "nearest neighbor"),
        (TRUTH, PREDICTED, "a.jpg", "JPEG"),
        (smeared(), smeared(), "a.png", "JPEG"),
        (COLOURS[TRUTH], PREDICTED, "a.png", "--colors"),
        (TRUTH * 255, PREDICTED * 200 + 20, "a.png", "--ignore-index 255"),
        (np.dstack([TRUTH * 0] * 3 + [TRUTH * 255]), PREDICTED, "a.png", "alpha"),
        (with_palette(TRUTH), with_palette(PREDICTED, COLOURS[::-1]), "a.png", "--colors"),
    ],
)
def test_the_cause_is_named(score, truth, predicted, name, message):
    assert message in score(truth, predicted, names=("a.png", name)).error


def test_color_tables_are_not_guessed_at(score, tmp_path):
    def with_table(text):
        (tmp_path / "colours").write_text(text)
        return score(TRUTH * 90, np.dstack([TRUTH * 90] * 3), "--colors", tmp_path / "colours")

    assert with_table("road,90,90,90\nsky,0,0,0").json["metrics"]["mean_iou"] == 1
    assert "fourth number" in with_table("road,90,90,90,255").error
    assert "in order" in with_table("1,road,90,90,90\n0,sky,0,0,0").error


def test_a_stray_label_names_its_file(score):
    assert "a: the prediction has label 30" in score(TRUTH, PREDICTED * 30, "--names", "voc").error


def test_real_predictions(shared, cli):
    folder = shared / "corpus/seg_voc_pspnet"
    expected = json.loads((folder / "expected.json").read_text())
    data = cli("eval-semantic", folder / "gt", folder / "pred", "--json").json
    assert data["metrics"]["accuracy"] == pytest.approx(expected["pixel_accuracy"], abs=1e-12)
    assert data["metrics"]["mean_iou"] == pytest.approx(
        expected["mIoU_classes_in_gt_or_pred"], abs=1e-12
    )
    result = detkit.evaluate_label_maps(folder / "gt", folder / "pred", num_classes=21)
    assert result.matrix.table.tolist() == expected["confusion_rows_gt"]


def test_real_forms(shared):
    folder = shared / "corpus/seg_label_forms"
    for name, facts in json.loads((folder / "expected.json").read_text())["files"].items():
        pixels, table = facts["pixels_by_value"], None
        if facts["mode"] == "RGB":
            table = ColorTable(
                list(pixels), [int.from_bytes(bytes(json.loads(key))) for key in pixels]
            )
        values, counts = np.unique(detkit.read_label_map(folder / name, table), return_counts=True)
        keys = table.names if table else map(str, values.tolist())
        assert dict(zip(keys, counts.tolist(), strict=True)) == pixels


@pytest.mark.parametrize(
    ("truth", "predicted", "reason"),
    [
        ([0, 128, 255], [0, 128, 0], "gray levels"),
        ([0, 85, 170, 255], [0, 85, 170, 255], "gray levels"),
        ([0, 1, 255, 300], [0, 1, 1, 300], "go up to 300"),
        ([0, 1, 2, 2, 255], [0, 1, 2, 255, 255], "the model finds"),
    ],
)
def test_a_class_255_is_not_taken_for_void(score, truth, predicted, reason):
    maps = np.uint16([truth] * 2), np.uint16([predicted] * 2)
    outcome = score(*maps)
    assert (outcome.status, reason in outcome.err) == (2, True)
    assert score(*maps, "--ignore-index", "none").json["pixels"] == 2 * len(truth)
    assert score(*maps, "--ignore-index", 255).json["pixels"] == 2 * len(truth) - 2


def test_void_that_was_assumed_is_mentioned(score):
    maps = np.uint8([[0, 1, 2, 255]] * 2), np.uint8([[0, 1, 2, 0]] * 2)
    assert "2 pixels, 25% of the truth" in score(*maps).json["warnings"][0]
    assert score(*maps, "--num-classes", 3).json["warnings"] == []
    assert score(*maps, "--ignore-index", 255).json["warnings"] == []


def test_void_that_was_assumed_is_a_warning_in_python(tmp_path):
    for name, last in (("truth", 255), ("predicted", 0)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", np.uint8([[0, 1, 2, last]] * 2))
    with pytest.warns(detkit.DetkitWarning, match="left out as void"):
        detkit.evaluate_label_maps(tmp_path / "truth", tmp_path / "predicted")


PROBABILITIES = np.float32([[0.1, 0.6, 0.7, 0.9], [0.3, 0.55, 0.8, 1]])
GRAYS = (PROBABILITIES * 255).astype(np.uint8)


@pytest.mark.parametrize("truth", [TRUTH, TRUTH * 255])
@pytest.mark.parametrize(
    ("predicted", "name"),
    [
        (PROBABILITIES[None], "a.npy"),
        (PROBABILITIES, "a.tif"),
        (GRAYS, "a.png"),
        (GRAYS * np.uint16(257), "a.png"),
    ],
)
def test_probability_maps(score, truth, predicted, name):
    def run(*options):
        return score(truth, predicted, *options, names=("a.png", name))

    assert run("--threshold", 0.5).json["metrics"]["accuracy"] == 0.75
    assert run("--threshold", 0.65).json["metrics"]["accuracy"] == 1
    if name == "a.png":
        assert "--threshold 0.5" in run().error
    else:
        data = run().json
        assert (data["threshold"], data["metrics"]["accuracy"]) == (0.5, 0.75)
        assert "held probabilities" in data["warnings"][0]


@pytest.mark.parametrize(
    ("truth", "predicted", "options"),
    [
        (TRUTH, PREDICTED, ["--threshold", 0.5]),
        (TRUTH, PREDICTED.astype(int), ["--threshold", 0.5]),
        (TRUTH, np.eye(2)[PREDICTED], ["--threshold", 0.5]),
        (TRUTH, PREDICTED / 255, []),
        (TRUTH, PROBABILITIES * 8 - 4, []),
        (TRUTH, PROBABILITIES * np.nan, []),
        (TRUTH * 2, PROBABILITIES, []),
        (TRUTH, GRAYS, ["--num-classes", 2]),
    ],
)
def test_labels_and_probabilities_are_never_mixed_up(score, truth, predicted, options):
    assert "--threshold" in score(truth, predicted, *options, names=("a.png", "a.npy")).error


def test_grays_in_a_palette_are_grays(tmp_path):
    folders = tmp_path / "truth", tmp_path / "predicted"
    levels = np.arange(20, 240, 10, dtype=np.uint8)[None]
    images = Image.fromarray(np.uint8(levels > 127)), Image.fromarray(levels).quantize()
    for folder, image in zip(folders, images, strict=True):
        folder.mkdir()
        image.save(folder / "a.png")
    assert detkit.evaluate_label_maps(*folders, threshold=0.5).matrix.accuracy == 1
    with pytest.raises(detkit.InputError, match="threshold=0.5"):
        detkit.evaluate_label_maps(*folders)


def test_doubtful_readings_are_not_silent(score):
    levels = np.arange(100, dtype=np.uint8).reshape(10, 10)
    assert "--threshold" in score(levels % 3, levels).json["warnings"][0]
    data = score(TRUTH, GRAYS.astype(np.uint16) // 2, "--threshold", 0.5).json
    assert "No pixel is above --threshold 0.5" in data["warnings"][0]


def saved(folder, *maps, suffix=".png"):
    folder.mkdir()
    for index, each in enumerate(maps):
        path = folder / f"{index}{suffix}"
        np.save(path, each) if suffix == ".npy" else Image.fromarray(each).save(path)
    return folder


def test_a_mask_among_gray_probabilities(tmp_path):
    truth = saved(tmp_path / "t", TRUTH, TRUTH)
    mixed = saved(tmp_path / "mixed", PREDICTED * 200, PREDICTED)
    with pytest.raises(detkit.InputError, match="'1' holds only 0 and 1"):
        detkit.evaluate_label_maps(truth, mixed, threshold=0.3)
    faint = saved(tmp_path / "faint", PREDICTED * 200, 1 - TRUTH)
    with pytest.warns(detkit.DetkitWarning, match="probabilities near 0"):
        detkit.evaluate_label_maps(truth, faint, threshold=0.3)


@pytest.mark.parametrize(("row", "iou"), [([0, 0, 255, 255], 2 / 3), ([0, 255, 1, 1], 1)])
def test_channels_of_probabilities_against_a_truth_with_255(tmp_path, row, iou):
    truth = saved(tmp_path / "t", np.uint8([row] * 3))
    channels = np.float32([[[0.9, 0.2, 0.2, 0.2]] * 3, [[0.1, 0.8, 0.8, 0.8]] * 3])
    result = detkit.evaluate_label_maps(truth, saved(tmp_path / "p", channels, suffix=".npy"))
    assert result.matrix.iou[1] == pytest.approx(iou)
