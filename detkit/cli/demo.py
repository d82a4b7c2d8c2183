"""`detkit demo`."""

from pathlib import Path
from typing import Annotated

from detkit._core.errors import InputError
from detkit._core.text import printable
from detkit.benchmark.demo_files import IMAGE_COUNT, SCORE_FLOOR, write_demo_files
from detkit.benchmark.scenes import grid_scene, paintings
from detkit.cli.console import finish, step
from detkit.cli.options import Option
from detkit.cli.outputs import Output, Report
from detkit.evaluation.evaluate import evaluate
from detkit.postprocessing.pipeline import decode, postprocess
from detkit.report.documents import Document
from detkit.report.evaluation import of_result
from detkit.report.page import write_report


def run(
    seed: Annotated[int, Option(min=0, help="Another seed gives another scene.")] = 0,
    *,
    files: Annotated[
        Path | None,
        Option(help="Only write a generated data set to this new folder, to try the commands on."),
    ] = None,
    report: Report = None,
    output: Output,
) -> None:
    if files:
        if report or output.output:
            raise InputError("--files scores nothing, so it takes neither --report nor --output")
        write_demo_files(files, seed)
        text = (
            f"Wrote {IMAGE_COUNT} generated images to {printable(str(files))}: images/, "
            "truth.json, outputs/, results.json and baseline.json"
        )
        finish({"images": IMAGE_COUNT, "output": str(files)}, text, output.as_json)
        return
    output.check([])
    truth, outputs, head, resize = grid_scene(seed=seed)
    candidates = decode(outputs, head, score_threshold=SCORE_FLOOR)
    found = postprocess(outputs, head, score_threshold=SCORE_FLOOR, resize=resize)
    result = evaluate(truth, found)
    if report:
        with step(f"Writing {report}"):
            write_report(
                result, report, photos=paintings(truth), title="detkit demo, on a generated scene"
            )
    rows = sum(each[..., 0].size for each in outputs)
    story = [
        "The scene is generated: random objects, encoded as a noisy YOLO grid. No model was run.",
        f"Decoding {rows:,} predictions gave {len(candidates):,} candidates with a score above "
        f"{SCORE_FLOOR}, and NMS kept {len(found):,}.",
    ]
    blocks, records, data = of_result(result)
    data |= {"scene": "generated", "candidates": len(candidates)}
    output.finish(Document([*story, *blocks], records, data))
