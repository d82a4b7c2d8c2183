"""`detkit compare`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

from detkit._core.errors import naming_flags
from detkit.analysis.comparison import TOO_FEW, Comparison, compare_results
from detkit.analysis.gate import as_max_drop
from detkit.cli import gates
from detkit.cli.console import step
from detkit.cli.inputs import Scoring, Seed, TruthPath, for_one_model
from detkit.cli.model_options import is_model
from detkit.cli.options import Argument, Option
from detkit.cli.outputs import Output, with_images
from detkit.evaluation.result import Result
from detkit.report.decisions import in_words, of_comparison
from detkit.tables import GroundTruth

if TYPE_CHECKING:
    ModelA: TypeAlias = object
    ModelB: TypeAlias = object
else:
    ModelA, ModelB = for_one_model("a"), for_one_model("b")


def run(
    truth: TruthPath,
    a: Annotated[Path, Argument(help="The model that you have, or its detections.")],
    b: Annotated[Path, Argument(help="The new model, or its detections.")],
    *,
    max_drop: Annotated[
        float | None,
        Option(help="Exit with 1 unless the interval rules out a larger drop, such as 0.01."),
    ] = None,
    metric: Annotated[
        str, Option(help="Any of eval's, such as AP50; or precision, recall or F1 at --score.")
    ] = "AP",
    confidence: Annotated[float, Option(help="Of the intervals.")] = 0.95,
    draws: Annotated[int, Option(help="Resamples of the images.")] = 1000,
    seed: Seed = 0,
    score: Annotated[
        float | None,
        Option(
            help="For precision, recall and F1, by default 0.25; and for the images' errors, by "
            "default each model's best F1."
        ),
    ] = None,
    thresholds: gates.ThresholdsPath = None,
    fail_if_worse: Annotated[
        bool,
        Option(
            "--fail-if-worse",
            help="Exit with 1 if b is clearly worse, overall or in a class. Prefer --max-drop.",
        ),
    ] = False,
    output: Output,
    scoring: Scoring,
    model_a: ModelA,
    model_b: ModelB,
) -> None:
    """
    Add -a or -b to any option for detections or models, and it holds for that side alone.

    \b
    Examples:
      detkit compare truth.json float.onnx int8.tflite --photos images/ --max-drop 0.01
      detkit compare truth.json old.json new.json
      detkit compare truth.json old.json new.json --max-drop 0.01 -o change.md
      detkit compare truth.json old.json new.json --max-drop 0.02 --metric recall --score 0.4
      detkit compare truth.json yolo.json detr.json --class-map-a coco80
    """
    max_drop = None if max_drop is None else as_max_drop(max_drop)
    cuts = gates.score_thresholds(score, thresholds)
    output.check([truth, a, b, *scoring.files, *filter(None, [thresholds])])
    sides = {"-a": (a, scoring.for_side(model_a, a, b)), "-b": (b, scoring.for_side(model_b, b, a))}
    objects = scoring.truth(truth)
    compare = partial(
        compare_results,
        metric=metric,
        confidence=confidence,
        draws=draws,
        seed=seed,
        iou_threshold=scoring.iou,
        score_threshold=cuts,
    )
    if is_model(a) or is_model(b):
        blank = scoring.blank_result(objects)
        compare(blank, blank)
    results = _results(objects, sides)
    output.check(with_images([*scoring.files, *results[0].inputs, *results[1].inputs]))
    with step("Resampling the images"):
        comparison = compare(*results)
    with gates.judging(results, fail_if_worse or max_drop is not None) as is_judged:
        failures = _losses(comparison) if is_judged and fail_if_worse else None
        gate = comparison.gate(max_drop) if is_judged and max_drop is not None else None
        if gate is not None:
            failures = ([] if gate.passed else [gate.reason]) + (failures or [])
        output.finish(of_comparison(comparison, gate), failures)


def _results(truth: GroundTruth, sides: dict[str, tuple[Path, Scoring]]) -> list[Result]:
    """All on the same images: those whose photos a model could read."""
    runs, tables, results = [], [], []
    for suffix, (path, options) in sides.items():
        with naming_flags(suffix):
            runs.append(options.prepare(truth, path))
    for suffix, finish in zip(sides, runs, strict=True):
        with naming_flags(suffix):
            tables.append(finish())
    fewest = min((own.listed_images for own, _ in tables), key=len)
    for (suffix, (path, options)), (own, found) in zip(sides.items(), tables, strict=True):
        if len(own.listed_images) > len(fewest):
            own, found = own.for_images(fewest), found.for_images(fewest)
        with naming_flags(suffix):
            results.append(options.score(own, found, path))
    return results


def _losses(comparison: Comparison) -> list[str]:
    subjects = [
        (f"{comparison.metric} of {comparison.class_names[key]!r}", each)
        for key, each in comparison.per_class.items()
    ]
    losses = [
        f"{subject} is worse in b, by {in_words(each, comparison.confidence)}"
        for subject, each in [(comparison.metric, comparison), *subjects]
        if each.verdict == "worse"
    ]
    if comparison.verdict == TOO_FEW:  # a gate must be able to fail
        losses.append("there are too few images with objects to tell whether b is worse")
    return losses
