"""`detkit demo`."""

from typing import Annotated

from detkit.benchmark.scenes import grid_scene, paintings
from detkit.cli.console import step
from detkit.cli.options import Option
from detkit.cli.outputs import Output, Report
from detkit.evaluation.evaluate import evaluate
from detkit.postprocessing.pipeline import decode, postprocess
from detkit.report.documents import Document
from detkit.report.evaluation import of_result
from detkit.report.page import write_report

SCORE_FLOOR = 0.01  # AP needs the low scores too


def run(
    seed: Annotated[int, Option(min=0, help="Another seed gives another scene.")] = 0,
    *,
    report: Report = None,
    output: Output,
) -> None:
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
