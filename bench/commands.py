"""Each command as a whole process, with its kernels in the cache."""

import inspect
import json
from functools import partial

import numpy as np

import detkit
from decoding import numpy_and_opencv, yolov8
from files import written
from harness import SEED, Process, Race, Row, command, new_folder
from labels import FOLDER_LOOP, folders
from scoring import PEERS, saved

NUMPY = {"importing NumPy": Process("import numpy")}
NUMBA = {"importing Numba": Process("import numba")}


def evaluated(module, paths):
    """The start of a peer's program, with its run in `e`."""
    return (
        f"import {module}; t = {module}.COCO({paths[0]!r})\n"
        f"e = {module}.COCOeval(t, t.loadRes({paths[1]!r}), 'bbox'); e.evaluate()\n"
    )


def same_as(*keys):
    """Whether the last number that a peer printed is this one of our JSON."""

    def same(ours, theirs):
        value = json.loads(ours)
        for key in keys:
            value = value[key]
        return np.isclose(value, float(theirs.split()[-1]))

    return same


def evaluation(detections, **options):
    paths, ending = saved(detections, **options), "e.accumulate(); e.summarize(); print(e.stats[0])"
    peers = {name: Process(evaluated(module, paths) + ending) for name, module in PEERS.items()}
    return Race(command("eval", *paths, "--json"), peers, same_as("metrics", "AP"))


def errors(detections):
    paths = saved(detections)
    ending = (
        "e.confusion_matrix(min_score=0.25); e.image_diagnostics(); "
        "print(e.tide_errors()['ap_base'])"
    )
    return Race(
        command("errors", *paths, "--json"),
        {"hotcoco": Process(evaluated("hotcoco", paths) + ending)},
        same_as("AP"),
    )


def agreeing(detections):
    paths = saved(detections)
    return Race(
        command("agree", paths[1], paths[1], "--json"),
        {"`detkit eval`": command("eval", *paths, "--json")},
    )


def comparison(detections):
    paths = saved(detections)
    found, other = detkit.read_detections(paths[1]), str(new_folder() / "other.json")
    detkit.write_detections(found[np.arange(len(found)) % 10 > 0], other)
    program = evaluated("hotcoco", paths) + "a = e\n" + evaluated("hotcoco", (paths[0], other))
    program += "print(hotcoco.compare(a, e, n_bootstrap=1000)['deltas']['AP'])"
    return Race(
        command("compare", *paths, other, "--json"),
        {"hotcoco": Process(program)},
        same_as("difference"),
    )


def beside_eval(name, options, detections):
    paths = saved(detections)
    return Race(command(name, *paths, *options), {"`detkit eval`": command("eval", *paths)})


def postprocessing(count):
    folder = new_folder()
    np.save(folder / "0.npy", yolov8("crowd"))
    for index in range(1, count):
        (folder / f"{index}.npy").hardlink_to(folder / "0.npy")
    program = f"""import cv2, json, pathlib, numpy as np
{inspect.getsource(numpy_and_opencv)}
records = [
    dict(image_id=int(path.stem), category_id=int(c), score=s, bbox=[x, y, u - x, v - y])
    for path in pathlib.Path({str(folder)!r}).glob('*.npy')
    for x, y, u, v, s, c in numpy_and_opencv(np.load(path), 0.25, 0.45, False)[0].tolist()
]
pathlib.Path({str(folder / "b.json")!r}).write_text(json.dumps(records)); print(len(records))
"""
    ours = command("postprocess", folder, "--head", "yolov8", "-o", folder / "a.json", "--json")
    return Race(ours, {"NumPy + OpenCV": Process(program)}, same_as("count"))


def semantic(count):
    truth, predicted = folders(count)
    peers = {"Pillow + hotcoco": Process(FOLDER_LOOP.format(truth=truth, predicted=predicted))}
    return Race(
        command("eval-semantic", truth, predicted, "--json"), peers, same_as("metrics", "accuracy")
    )


def roc(count):
    rng, path = np.random.default_rng(SEED), new_folder() / "scores.csv"
    labels = rng.integers(2, size=count)
    np.savetxt(
        path,
        np.column_stack([labels, rng.normal(labels)]),
        "%d,%.6f",
        header="label,score",
        comments="",
    )
    program = (
        "import numpy as np; from sklearn.metrics import roc_auc_score\n"
        f"print(roc_auc_score(*np.loadtxt({str(path)!r}, delimiter=',', skiprows=1).T))"
    )
    return Race(
        command("roc", path, "--json"),
        {"scikit-learn": Process(program)},
        same_as("metrics", "auc"),
    )


def conversion(count):
    source, folder = written(count)[0], new_folder()
    program = (
        f"import hotcoco; t = hotcoco.COCO.from_voc({str(source)!r})\n"
        f"t.save({str(folder / 'b.json')!r}); print(len(t.get_ann_ids()))"
    )
    return Race(
        command("convert", source, folder / "a.json", "--force", "--json"),
        {"hotcoco": Process(program)},
        same_as("objects"),
    )


SIZES = 10_000, 500_000
ROWS = [
    Row("`detkit eval`", evaluation, (*SIZES, 5_000_000), "detections"),
    Row("`detkit eval`, two decimals", partial(evaluation, is_rounded=True), SIZES, "detections"),
    Row("`detkit errors`", errors, SIZES, "detections"),
    Row("`detkit calibration`", partial(beside_eval, "calibration", []), SIZES, "detections"),
    Row("`detkit agree`", agreeing, SIZES, "detections"),
    Row("`detkit compare`", comparison, (10_000, 100_000), "detections"),
    Row(
        "`detkit thresholds`",
        partial(beside_eval, "thresholds", ["--min-precision=0.5", "--confidence=0.9"]),
        SIZES,
        "detections",
    ),
    Row("`detkit tune`, 24 settings", partial(beside_eval, "tune", []), SIZES, "candidates"),
    Row("`detkit postprocess`", postprocessing, (1, 1000), "files", True),
    Row("`detkit eval-semantic`", semantic, (10, 1000), "pairs of files"),
    Row("`detkit roc`", roc, (1000, 1_000_000), "rows"),
    Row("`detkit convert`, VOC to COCO", conversion, (100, 5000), "files"),
    Row("`detkit demo`", lambda _: Race(command("demo"), NUMBA), (16,), "images"),
    Row(
        "`detkit bench nms`, with all peers",
        lambda count: Race(command("bench", "nms", "--boxes", count, "--seconds=0.01"), NUMBA),
        (100,),
        "boxes",
    ),
    Row("`warmup`", lambda _: Race(Process("import detkit; detkit.warmup()"), NUMBA), (1,), "call"),
    Row(
        "`detkit warmup`, once all is stored",
        lambda _: Race(command("warmup"), NUMBA),
        (1,),
        "call",
    ),
    Row("`detkit --help`", lambda _: Race(command("--help"), NUMPY), (1,), "call"),
]
