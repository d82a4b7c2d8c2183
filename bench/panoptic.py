"""Panoptic quality, from files and from arrays."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import cycle

import numpy as np
from hotcoco.panoptic import PanopticEval
from PIL import Image

import detkit
from commands import same_as
from harness import SHARED, Process, Race, Row, command, new_folder
from labels import maps

BUILT = "panoptic_built_50/SYNTHETIC_gt.json", "panoptic_built_50/SYNTHETIC_pred.json"
COCO = (
    "seg_label_forms/panoptic_rgb_ids/panoptic_examples.json",
    "panoptic_coco_sample/SYNTHETIC_pred.json",
)


@cache
def saved(sources, count):
    """The truth's and the predictions' JSON, with their images repeated under new ids."""
    paths = new_folder() / "truth.json", new_folder() / "predicted.json"
    for source, path in zip((SHARED / "corpus" / each for each in sources), paths, strict=True):
        document, annotations = json.loads(source.read_text()), []
        folder = source.with_suffix("") if source.with_suffix("").is_dir() else source.parent
        originals = sorted(document["annotations"], key=lambda each: each["image_id"])
        path.with_suffix("").mkdir()
        for key, each in zip(range(count), cycle(originals)):
            png = (folder / each["file_name"]).read_bytes()
            (path.with_suffix("") / f"{key}.png").write_bytes(png)
            annotations.append(each | {"image_id": key, "file_name": f"{key}.png"})
        images = [{"id": key} for key in range(count)]
        path.write_text(json.dumps(document | {"images": images, "annotations": annotations}))
    return paths


def files(sources, count):
    paths = saved(sources, count)

    def hotcoco():
        evaluation = PanopticEval(*paths)
        evaluation.evaluate()
        return evaluation.results()["All"]["pq"]

    return Race(
        lambda: detkit.evaluate_panoptic(*paths).metrics["PQ"], {"hotcoco": hotcoco}, np.isclose
    )


def decoding(count):
    paths = saved(COCO, count)
    pngs = [png for path in paths for png in path.with_suffix("").iterdir()]

    def decode(png):
        with Image.open(png) as image:
            image.load()

    def pillow():
        with ThreadPoolExecutor(detkit.get_num_threads()) as pool:
            list(pool.map(decode, pngs))

    return Race(
        lambda: detkit.evaluate_panoptic(*paths), {"Pillow, only decoding, on all cores": pillow}
    )


def whole_process(count):
    paths = [str(each) for each in saved(COCO, count)]
    peer = Process(
        f"from hotcoco.panoptic import PanopticEval; e = PanopticEval(*{paths!r}); e.evaluate()\n"
        "print(e.results()['All']['pq'])"
    )
    return Race(
        command("eval-panoptic", *paths, "--json"), {"hotcoco": peer}, same_as("metrics", "PQ")
    )


def arrays(count):
    import torch
    from torchmetrics.functional.detection import panoptic_quality

    truth, predicted = (
        torch.tensor(np.stack([side, side % 3], axis=-1), dtype=torch.int64)
        for side in maps(count, 50)
    )
    classes = {"things": set(range(12)), "stuff": set(range(12, 21))}
    return Race(
        lambda: detkit.evaluate_panoptic(truth, predicted, **classes).metrics["PQ"],
        {"torchmetrics": lambda: panoptic_quality(predicted, truth, *classes.values()).item()},
        np.isclose,
    )


def resampling(function, results, count):
    paths = saved(BUILT, count)
    result = detkit.evaluate_panoptic(*paths)
    return Race(
        lambda: function(*[result] * results),
        {"one evaluation": lambda: detkit.evaluate_panoptic(*paths)},
    )


ROWS = [
    *(
        Row(work, make, (100, 1000), "images", is_real=True)
        for work, make in {
            "`evaluate_panoptic`, COCO's PNGs": partial(files, COCO),
            "`evaluate_panoptic`, COCO's things on generated stuff": partial(files, BUILT),
            "`evaluate_panoptic`, beside decoding its PNGs": decoding,
            "`detkit eval-panoptic`": whole_process,
            "`panoptic_interval`": partial(resampling, detkit.panoptic_interval, 1),
            "`compare_panoptic`": partial(resampling, detkit.compare_panoptic, 2),
        }.items()
    ),
    Row("`evaluate_panoptic`, arrays", arrays, (1, 10), "maps of 500 x 500"),
]
