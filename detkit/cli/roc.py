"""`detkit roc`."""

from pathlib import Path
from typing import Annotated, Any

from detkit import plots
from detkit._core.errors import InputError, blaming
from detkit._core.text import table
from detkit.classification.roc import Roc, roc
from detkit.cli import gates, values
from detkit.cli.console import Json, finish, step
from detkit.cli.options import Argument, Option
from detkit.formats.sidecars.scores import read_samples
from detkit.plots.figures import check_plot, new_figure, save_figure

COUNT_HEADINGS = {
    "tp": "TP",
    "fp": "FP",
    "fn": "FN",
    "tn": "TN",
    "recall": "TPR",
    "fpr": "FPR",
    "tnr": "TNR",
    "precision": "precision",
    "f1": "F1",
    "accuracy": "accuracy",
}


def run(
    files: Annotated[
        list[Path],
        Argument(help="A CSV or array file; or labels and scores; or genuine and impostor scores."),
    ],
    distances: Annotated[bool, Option("--distances", help="Lower values are more alike.")] = False,
    label_column: Annotated[
        str | None, Option(help="The heading of the labels, if it is unusual.")
    ] = None,
    score_column: Annotated[
        str | None, Option(help="The heading of the scores, if it is unusual.")
    ] = None,
    positive: Annotated[
        str | None, Option(help="The positive label, if not 1, yes or true.")
    ] = None,
    fpr: Annotated[float, Option(help="Report the TPR at this FPR.")] = 0.01,
    threshold: Annotated[
        float | None, Option(help="Count at this threshold; else one is chosen.")
    ] = None,
    best: Annotated[
        str | None, Option(help="Choose for the best f1 (the default) or youden.")
    ] = None,
    max_fpr: Annotated[float | None, Option(help="Choose for this FPR or less.")] = None,
    min_tpr: Annotated[float | None, Option(help="Choose for this TPR or more.")] = None,
    costs: Annotated[
        str | None, Option(help="Choose by the costs of an FP and an FN, such as 1,10.")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(help="Report on this file; repeat it for two files.")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the ROC and the densities to this file.")
    ] = None,
    fail_under: gates.FailUnder = None,
    as_json: Json = False,
) -> None:
    """
    \b
    Examples:
      detkit roc validation.csv --max-fpr 0.001 --test test.csv
      detkit roc labels.npy probabilities.npy --plot roc.png
      detkit roc genuine.txt impostor.txt --distances
    """
    demands = gates.parse(fail_under)
    if plot:
        check_plot(plot, [*files, *(test or ())])

    def curve_of(paths: list[Path]) -> Roc:
        with step(f"Reading {paths[0]}"):
            labels, scores, are_distances = read_samples(paths, label_column, score_column)
        is_number = positive is not None and labels.dtype.kind != "U" and positive.isdecimal()
        with blaming(paths[0]):
            curve = roc(
                labels,
                scores,
                distances or are_distances,
                positive=int(positive or 0) if is_number else positive,
            )
            if not curve.positives or not curve.negatives:
                raise InputError(
                    f"a ROC needs both kinds, but there are {curve.positives} positives and "
                    f"{curve.negatives} negatives"
                )
        return curve

    curve = curve_of(files)
    rules: dict[str, Any] = {
        "best": best,
        "max_fpr": max_fpr,
        "min_tpr": min_tpr,
        "costs": costs and values.numbers(costs, "--costs"),
    }
    rule = next(
        (f"{name.replace('_', ' ')} {value}" for name, value in rules.items() if value is not None),
        None,
    )
    if threshold is not None and rule:
        raise InputError("give --threshold, or a rule to choose one by, but not both")
    rule = "given" if threshold is not None else rule or "best f1"
    threshold = curve.choose_threshold(**rules) if threshold is None else threshold
    data = {
        "distances": curve.distances,
        "threshold": threshold,
        "rule": rule,
        "fpr": fpr,
        **_metrics(curve, threshold, fpr),
        "warnings": [],
    }
    if curve.auc < 0.5:
        advice = (
            "If higher values are more alike, read them as scores."
            if curve.distances
            else "If lower values are more alike, add --distances."
        )
        data["warnings"] = [
            f"An AUC below 0.5 is worse than chance. {advice} Otherwise check the labels."
        ]
    if test:
        if (curve := curve_of(test)).distances != data["distances"]:
            raise InputError("one file has scores and the other distances: they share no threshold")
        data["test"] = _metrics(curve, threshold, fpr)
    if plot:
        figure = new_figure(11, 4.5)
        left, right = figure.subplots(1, 2, width_ratios=(4, 6))
        plots.plot_roc(curve, threshold, left)
        plots.plot_densities(curve, threshold, right)
        save_figure(figure, plot)
    finish(data, _as_text(data), as_json, gates.failures(demands, data.get("test", data)))


def _metrics(curve: Roc, threshold: float, fpr: float) -> dict[str, Any]:
    metrics = {
        "auc": curve.auc,
        "average_precision": curve.average_precision,
        "eer": curve.eer,
        "tpr_at_fpr": curve.tpr_at_fpr(fpr),
    }
    return {
        "positives": curve.positives,
        "negatives": curve.negatives,
        "metrics": metrics,
        "counts": curve.at(threshold).as_dict(),
    }


def _as_text(data: dict[str, Any]) -> str:
    sets = {"validation": data, "test": data["test"]} if "test" in data else {"all": data}
    overview = [
        [
            name,
            each["positives"],
            each["negatives"],
            *(f"{value:.4f}" for value in each["metrics"].values()),
        ]
        for name, each in sets.items()
    ]
    counts = [[name, *map(each["counts"].get, COUNT_HEADINGS)] for name, each in sets.items()]
    side = "distance <" if data["distances"] else "score >"
    text = (
        table(
            [
                "samples",
                "positives",
                "negatives",
                "AUC",
                "AP",
                "EER",
                f"TPR at FPR {data['fpr']:g}",
            ],
            overview,
        )
        + f"\n\nPositive at {side} {data['threshold']} ({data['rule']}):\n"
        + table(["samples", *COUNT_HEADINGS.values()], counts)
    )
    if "test" not in data and data["rule"] != "given":
        text += "\nThe threshold was chosen on these samples: check it on others with --test."
    return text
