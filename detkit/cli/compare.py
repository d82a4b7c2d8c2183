"""`detkit compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from detkit._core.errors import naming_flags
from detkit.analysis.comparison import TOO_FEW, Comparison, compare_results
from detkit.analysis.gate import as_max_drop
from detkit.cli import gates
from detkit.cli.console import step
from detkit.cli.inputs import Seed, TruthPath
from detkit.cli.model_options import is_model
from detkit.cli.options import Argument, Option
from detkit.cli.outputs import Output, with_images
from detkit.cli.reports import Reporting
from detkit.cli.scoring import Scoring
from detkit.cli.sides import ModelA, ModelB
from detkit.evaluation.operating_points import USUAL_SCORE
from detkit.evaluation.result import Result
from detkit.formats.sidecars.photos import relative_names
from detkit.report.comparison import in_words, of_comparison, of_comparisons
from detkit.report.evaluation import of_result
from detkit.tables import GroundTruth


class Contender(NamedTuple):
    suffix: str
    """Of its own flags."""
    path: Path
    options: Scoring


def run(
    truth: TruthPath,
    a: Annotated[Path, Argument(help="The model that you have, or its detections.")],
    b: Annotated[Path, Argument(help="The new model, or its detections.")],
    more: Annotated[list[Path] | None, Argument(help="Further new ones, each against A.")] = None,
    *,
    max_drop: Annotated[
        float | None,
        Option(help="Exit with 1 unless the interval rules out a larger drop, such as 0.01."),
    ] = None,
    metric: Annotated[
        str,
        Option(help="One of eval's metrics, such as AP50; or precision, recall or F1 at --score."),
    ] = "AP",
    confidence: Annotated[float, Option(help="The confidence level of the intervals.")] = 0.95,
    draws: Annotated[int, Option(help="How often the images are resampled.")] = 1000,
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
    reporting: Reporting,
    scoring: Scoring,
    model_a: ModelA,
    model_b: ModelB,
) -> None:
    """
    Add -a or -b to any option for detections or models, and it holds for that side alone.
    MORE count as side b.

    \b
    Examples:
      detkit compare truth.json float.onnx int8.tflite --photos images/ --max-drop 0.01
      detkit compare truth.json old.json new.json
      detkit compare truth.json old.json new.json --max-drop 0.01 -o change.md
      detkit compare truth.json old.json new.json --max-drop 0.02 --metric recall --score 0.4
      detkit compare truth.json old.json new.json newer.json --report compare.html --photos images/
      detkit compare truth.json yolo.json detr.json --class-map-a coco80
    """
    max_drop = None if max_drop is None else as_max_drop(max_drop)
    cuts = gates.score_thresholds(score, thresholds)
    paths = [a, b, *(more or ())]
    inputs = [truth, *paths, *scoring.files, *filter(None, [thresholds])]
    runs_model, names = any(map(is_model, paths)), _names(paths)
    output.check(inputs)
    reporting.check(inputs, scoring.photos, runs_model, len(paths))
    sides = [Contender("-a", a, scoring.for_side(model_a, a, runs_model))]
    sides += [
        Contender("-b", path, scoring.for_side(model_b, path, runs_model)) for path in paths[1:]
    ]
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
    if runs_model:
        blank = scoring.blank_result(objects)
        compare(blank, blank)
    results = _results(objects, sides)
    inputs = list(with_images([*inputs, *(path for each in results for path in each.inputs)]))
    output.check(inputs)
    reporting.check(inputs, scoring.photos, runs_model, len(paths))
    with step("Resampling the images"):
        comparisons = [compare(results[0], each) for each in results[1:]]
    is_gated = fail_if_worse or max_drop is not None
    with gates.judging(results, is_gated) as is_judged:
        verdicts = [
            each.gate(max_drop) if is_judged and max_drop is not None else None
            for each in comparisons
        ]
        failures, documents = [], {}
        for name, comparison, gate in zip(names[1:], comparisons, verdicts, strict=True):
            reasons = [] if gate is None or gate.passed else [gate.reason]
            reasons += _losses(comparison) if fail_if_worse else []
            failures += [f"{name}: {reason}" if more else reason for reason in reasons]
            models = (names[0], name) if more else ("a", "b")
            documents[name] = of_comparison(comparison, gate, models)
        if reporting.report:
            from detkit.report.page import Model

            cut = USUAL_SCORE if cuts is None else cuts
            data = [of_result(each, scoring.iou, cut).data for each in results]
            shown = list(map(Model, names, results, data, [None, *comparisons], [None, *verdicts]))
            title = f"{len(paths)} models on {truth.name}"
            reporting.write(shown, title, scoring.photos, [scoring, model_a, model_b])
        document = of_comparisons(documents) if more else documents[names[1]]
        output.finish(document, failures if is_judged else None)


def _names(paths: list[Path]) -> list[str]:
    """As short as tells them apart."""
    for names in ([path.name for path in paths], relative_names(paths)):
        if len(set(names)) == len(names) and all(names):
            return names
    return [f"{path.name} ({number})" for number, path in enumerate(paths, start=1)]


def _results(truth: GroundTruth, sides: list[Contender]) -> list[Result]:
    """All on the same images: those whose photos a model could read."""
    runs, tables, results = [], [], []
    for suffix, path, options in sides:
        with naming_flags(suffix):
            runs.append(options.prepare(truth, path))
    for side, finish in zip(sides, runs, strict=True):
        with naming_flags(side.suffix):
            tables.append(finish())
    fewest = min((own.listed_images for own, _ in tables), key=len)
    for (suffix, path, options), (own, found) in zip(sides, tables, strict=True):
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
