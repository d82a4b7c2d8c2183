"""The commands. Only the one that runs is imported, so that the others cost no time."""

from importlib import import_module

import click

from detkit import __version__
from detkit.cli.options import as_command

COMMANDS = {
    "demo": ("demo", "Run the whole pipeline on a generated scene. It needs no input."),
    "predict": ("predict", "Run an ONNX or TFLite model on images."),
    "postprocess": (
        "postprocess",
        "Turn raw output tensors into detections. A file's stem is its image's id or name.",
    ),
    "eval": ("evaluate", "Score detections, or a model, against ground truth: mAP, TP, FP and FN."),
    "thresholds": (
        "thresholds",
        "Choose the score thresholds to ship; without a goal, for the best F1.",
    ),
    "tune": ("tune", "Find the best NMS method and threshold, and check it on other images."),
    "compare": ("compare", "Say whether model b is really better or worse than model a."),
    "agree": ("agree", "Count the boxes kept, lost and new from a to b. It needs no ground truth."),
    "errors": (
        "errors",
        "Say what goes wrong: kinds of error, mixed-up classes, the worst images, missing labels.",
    ),
    "label-issues": (
        "label_issues",
        "Rank the labels that are likely missing, of the wrong class, badly drawn or spurious.",
    ),
    "calibration": (
        "calibration",
        "Say whether scores can be read as probabilities, and fit a mapping so that they can.",
    ),
    "eval-semantic": (
        "semantic",
        "Score semantic segmentation: per-class IoU beside pixel accuracy, and the worst images.",
    ),
    "eval-panoptic": (
        "panoptic",
        "Score panoptic segmentation: PQ, SQ and RQ of things, stuff and each class.",
    ),
    "roc": ("roc", "ROC, AUC and equal error rate of scores or distances, and a threshold."),
    "check": ("check", "List every fault in a data set's labels and photos. It needs no model."),
    "convert": ("convert", "Convert ground truth to COCO, YOLO, VOC or CSV."),
    "bench": (
        "bench",
        "Race NMS against a NumPy baseline and whichever other libraries are installed.",
    ),
    "warmup": ("warmup", "Compile every kernel now, so that no later run has to."),
}
"""The module of each, and what it does."""

RENAMED = {
    "postprocess": {
        "--score": "--min-score",
        "--iou": "--nms-iou",
        "--class-agnostic": "--agnostic-nms",
        "--sigma": "--soft-sigma",
    },
    "predict": {"--score": "--min-score"},
    "tune": {"--score": "--min-score", "--iou-thresholds": "--nms-ious"},
    "bench": {
        "--iou": "--nms-iou",
        "--class-agnostic": "--agnostic-nms",
        "--classes": "--num-classes",
    },
}
"""Spellings that are taken but not listed, since the scoring commands use them otherwise."""


class Commands(click.Group):
    """Lists commands that have only a summary, and completes the one that is named."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (name := args[0]) in COMMANDS:
            module, summary = COMMANDS[name]
            run = import_module(f"detkit.cli.{module}").run
            if name == "bench":
                self.add_command(click.Group(name, [as_command("nms", summary, run)], help=summary))
            else:
                self.add_command(as_command(name, summary, run))
            parts = (each.partition("=") for each in args)
            renamed = RENAMED.get(name, {})
            args = [renamed.get(flag, flag) + equals + value for flag, equals, value in parts]
        return super().resolve_command(ctx, args)


def application() -> click.Group:
    app = Commands(
        commands=[click.Command(name, help=summary) for name, (_, summary) in COMMANDS.items()],
        help="Post-process detector outputs, score detections and benchmark NMS.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    click.version_option(__version__)(app)
    return app
