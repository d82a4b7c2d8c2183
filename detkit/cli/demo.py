"""`detkit demo`."""

from typing import Annotated

import typer

from detkit.benchmark.scenes import grid_scene
from detkit.cli.console import Json, finish
from detkit.evaluation import evaluate
from detkit.postprocessing import decode, postprocess
from detkit.report.evaluation import as_data, as_text

SCORE_FLOOR = 0.01  # AP needs the low scores too


def run(
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another scene.")] = 0,
    as_json: Json = False,
) -> None:
    """Run the whole pipeline on a generated scene. It needs no input."""
    truth, outputs, head, resize = grid_scene(seed=seed)
    candidates = decode(outputs, head, score_threshold=SCORE_FLOOR)
    found = postprocess(outputs, head, score_threshold=SCORE_FLOOR, resize=resize)
    data = as_data(evaluate(truth, found), iou_threshold=0.5, score_threshold=0.25)
    rows = sum(output[..., 0].size for output in outputs)
    story = (
        "The scene is generated: random objects, encoded as a noisy YOLO grid. No model was run.\n"
        f"Decoding {rows:,} predictions gave {len(candidates):,} candidates with a score above "
        f"{SCORE_FLOOR}, and NMS kept {len(found):,}."
    )
    data |= {"scene": "generated", "candidates": len(candidates)}
    finish(data, f"{story}\n\n{as_text(data)}", as_json)
