"""torchmetrics' `MeanAveragePrecision`, on detkit's matcher. This module imports torch."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities import rank_zero_warn

from detkit._core.arrays import Array, as_count
from detkit._core.errors import InputError, check_choice, counted, warn
from detkit.compat import tensor_summary as summary
from detkit.compat.tensor_batches import Dicts, columns_of, empty_columns, tables_of_columns
from detkit.evaluation.join import join
from detkit.evaluation.matching import match_tables
from detkit.evaluation.protocols import Protocol
from detkit.formats.write import write_detections, write_truth
from detkit.tables import Detections, GroundTruth

PYCOCOTOOLS_CAP = 100  # its first metric is under this cap, even where a larger one is listed


class MeanAveragePrecision(Metric):  # type: ignore[misc]
    """COCO's mAP and mAR, with the arguments, keys and tensors of torchmetrics' class.

    Args:
        box_format: "xyxy", "xywh" or "cxcywh", in pixels.
        iou_type: "bbox", "segm", or a tuple of both, which puts each before its keys.
        iou_thresholds: By default 0.5 to 0.95 in steps of 0.05, rounded to float32.
        rec_thresholds: Rising recalls. By default 0 to 1 in steps of 0.01, rounded to float32.
        max_detection_thresholds: Three caps for each image and class; by default 1, 10 and 100.
        class_metrics: Also give AP and AR for each of "classes".
        extended_summary: Also give "ious", "precision", "recall" and "scores".
        average: "macro" over the classes, or "micro", which treats all classes as one.
        backend: Whose "map" to give where 100 is a cap but not the largest: "pycocotools" uses 100
            and "faster_coco_eval" the largest. Neither library is run.
        **kwargs: Those of `torchmetrics.Metric`, such as `sync_on_compute`.

    Raises:
        InputError: If an argument is none of these. It is a `ValueError`.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = True
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0
    warn_on_many_detections = True
    """Whether `update` warns of an image with more detections than the largest cap."""

    def __init__(
        self,
        box_format: str = "xyxy",
        iou_type: str | Sequence[str] = "bbox",
        iou_thresholds: list[float] | None = None,
        rec_thresholds: list[float] | None = None,
        max_detection_thresholds: list[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: str = "macro",
        backend: str = "pycocotools",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.iou_type = (iou_type,) if isinstance(iou_type, str) else tuple(iou_type)
        for each in self.iou_type or [""]:
            check_choice("iou_type", each, ("bbox", "segm"))
        check_choice("box_format", box_format, ("xyxy", "xywh", "cxcywh"))
        check_choice("average", average, ("macro", "micro"))
        check_choice("backend", backend, ("pycocotools", "faster_coco_eval"))
        if not isinstance(class_metrics, bool) or not isinstance(extended_summary, bool):
            raise InputError("class_metrics and extended_summary must be True or False")
        self.box_format, self.average, self.backend = box_format, average, backend
        self.class_metrics, self.extended_summary = class_metrics, extended_summary
        self.iou_thresholds = _listed(
            iou_thresholds, "iou_thresholds", torch.linspace(0.5, 0.95, 10).tolist()
        )
        self.rec_thresholds = _listed(
            rec_thresholds, "rec_thresholds", torch.linspace(0, 1, 101).tolist()
        )
        caps = _listed(max_detection_thresholds, "max_detection_thresholds", [1, 10, 100])
        if len(caps) != 3:
            raise InputError(f"max_detection_thresholds must have length 3; got {len(caps)}")
        self.max_detection_thresholds = sorted(as_count(cap, "a cap", 1) for cap in caps)
        self._protocol(self.iou_type[0])  # so that a bad threshold does not cost an epoch

        self._empty_columns, self._input_device = empty_columns(self.iou_type), None
        self.add_state("gathered_order", default=[], dist_reduce_fx=None)
        for name in self._empty_columns:
            self.add_state(name, default=[], dist_reduce_fx=None)

    def update(self, preds: Dicts, target: Dicts) -> None:
        """Add a batch.

        Args:
            preds: For each image, a dict of tensors: "scores", "labels", and "boxes" or "masks".
            target: The same without "scores", and with "iscrowd" and "area" where they are known.

        Raises:
            InputError: If a key is missing, or lengths or shapes disagree. Nothing is added then.
        """
        columns = columns_of(preds, target, self.iou_type, self.box_format)
        cap = self.max_detection_thresholds[-1]
        if self.warn_on_many_detections and columns["preds_counts"].numpy().max(initial=0) > cap:
            rank_zero_warn(
                f"Encountered more than {cap} detections in a single image. Only the best {cap} of "
                "each class count: raise max_detection_thresholds, or set the attribute "
                "warn_on_many_detections to False."
            )
        for name, column in columns.items():
            getattr(self, name).append(column)
        if preds and self._input_device is None:  # NCCL exchanges only what is on its device
            self._input_device = preds[0]["labels"].device

    def compute(self) -> dict[str, Any]:
        """Score the images so far.

        Returns:
            torchmetrics' keys, such as "map", "map_50" and "mar_100". -1 stands for undefined.

        Raises:
            InputError: If a box or score is not finite, or an image's masks differ in size.
        """
        truth, found = self._tables()
        classes = np.union1d(truth.classes, np.unique(found.classes))
        is_empty = not len(self._column("preds_counts"))
        if self.iou_type == ("segm",):
            is_empty = not (len(truth) and len(found))
            truth, found = _on_images_with_objects(truth, found)
        metrics: dict[str, Any] = {}
        for iou_type in self.iou_type:
            own = (
                summary.undefined_headline(self.max_detection_thresholds)
                if is_empty
                else self._score(truth, found, classes, self._protocol(iou_type))
            )
            prefix = f"{iou_type}_" if len(self.iou_type) > 1 else ""
            metrics |= {prefix + name: value for name, value in own.items()}
        return metrics | {"classes": torch.tensor(classes, dtype=torch.int32)}

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot the metrics.

        Args:
            val: One result of `compute`, or a list of them. By default that of the images so far.
            ax: The Matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The figure and the axes.
        """
        return self._plot(val, ax)

    def tm_to_coco(self, name: str = "tm_map_input") -> None:
        """Write the images so far as COCO's `{name}_target.json` and `{name}_preds.json`.

        Args:
            name: The start of both paths. Files that exist are written over.
        """
        truth, found = self._tables()
        if "segm" in self.iou_type:  # readers take a mask's size from its image
            shapes = np.zeros((len(self._images()), 2), np.int64)
            for table in (truth, found):
                assert table.masks is not None
                shapes[table.image_ids] = table.masks.shapes
            truth = truth.replace_unchecked(image_shapes=shapes)
        write_truth(truth, f"{name}_target.json", "coco", overwrite=True)
        write_detections(found, f"{name}_preds.json")

    @staticmethod
    def coco_to_tm(*args: Any, **kwargs: Any) -> Any:
        """Read two COCO files with torchmetrics' own reader.

        Args:
            *args: Those of torchmetrics' `coco_to_tm`: the paths of the results and of the ground
                truth.
            **kwargs: Its options, such as `iou_type`.

        Returns:
            (preds, target), as `update` takes them.
        """
        from torchmetrics.detection import MeanAveragePrecision as Original

        return Original().coco_to_tm(*args, **kwargs)

    def _protocol(self, iou_type: str) -> Protocol:
        protocol = Protocol(
            iou_type=iou_type,
            iou_thresholds=[threshold or 1 for threshold in self.iou_thresholds],
            recall_points=self.rec_thresholds,
            max_detections=self.max_detection_thresholds,
        )
        # torchmetrics also takes a threshold of 0, at which disjoint shapes match.
        vars(protocol).update(iou_thresholds=tuple(map(float, self.iou_thresholds)))
        return protocol

    def _score(
        self, truth: GroundTruth, found: Detections, classes: Array, protocol: Protocol
    ) -> dict[str, Any]:
        caps, is_micro = self.max_detection_thresholds, self.average == "micro"
        has_own_cap = self.backend == "pycocotools" and PYCOCOTOOLS_CAP in caps
        ap_cap = PYCOCOTOOLS_CAP if has_own_cap else caps[-1]
        tables = _listing(truth, classes), found
        joined = join(*(_as_one_class(truth, found) if is_micro else tables), is_whole=False)
        matches = match_tables(joined, protocol)
        metrics = summary.headline(matches, caps, ap_cap)
        if self.extended_summary:
            metrics |= summary.extended(joined, matches, caps)
        by_class = summary.as_tensor(-1), summary.as_tensor(-1)
        if self.class_metrics:
            matches = match_tables(join(*tables, is_whole=False), protocol) if is_micro else matches
            by_class = summary.per_class(matches, ap_cap, caps[-1])
        return metrics | {"map_per_class": by_class[0], f"mar_{caps[-1]}_per_class": by_class[1]}

    def _column(self, name: str) -> Array:
        parts = [self._empty_columns[name], *getattr(self, name)]
        return np.concatenate([part.numpy(force=True) for part in parts])

    def _images(self) -> Array:
        """Each image's id. Equal scores rank by it."""
        images = np.arange(len(self._column("preds_counts")))
        for order in self.gathered_order:
            images[: len(order)] = order.numpy(force=True)
        return images

    def _tables(self) -> tuple[GroundTruth, Detections]:
        columns = {name: self._column(name) for name in self._empty_columns}
        return tables_of_columns(columns, self._images(), self.iou_type)

    def _sync_dist(self, dist_sync_fn: Callable[..., Any], process_group: Any = None) -> None:
        """One exchange for each column, so that processes may have seen any numbers of images."""
        device, group = self._input_device or self.device, process_group or self.process_group
        for name in self._empty_columns:
            parts = dist_sync_fn(torch.from_numpy(self._column(name)).to(device), group=group)
            setattr(self, name, [part.cpu() for part in parts])
        # Processes take turns, as in torchmetrics, which restores a DistributedSampler's order.
        turns = np.concatenate([np.arange(len(counts)) for counts in self.preds_counts])
        self.gathered_order = [torch.from_numpy(turns.argsort(kind="stable").argsort())]

    def _copy_state_dict(self) -> dict[str, Any]:
        """No stored tensor ever changes, so `forward` need not copy them all at each step."""
        return {name: copy.copy(state) for name, state in self.metric_state.items()}

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = ()) -> Any:
        """The state stays on the CPU and in its own types, wherever the model goes."""
        return super()._apply(fn, exclude_state=tuple(self.metric_state))


def _listed(values: list[Any] | None, name: str, default: list[Any]) -> list[Any]:
    if values is not None and not isinstance(values, list):
        raise InputError(f"{name} must be a list or None; got {values!r}")
    return values or default


def _listing(truth: GroundTruth, classes: Array) -> GroundTruth:
    return truth.replace_unchecked(class_names={each: str(each) for each in classes.tolist()})


def _as_one_class(truth: GroundTruth, found: Detections) -> tuple[GroundTruth, Detections]:
    truth = truth.replace_unchecked(classes=np.zeros_like(truth.classes), class_names={0: "0"})
    return truth, found.replace_unchecked(classes=np.zeros_like(found.classes))


def _on_images_with_objects(
    truth: GroundTruth, found: Detections
) -> tuple[GroundTruth, Detections]:
    """All that torchmetrics scores, when it has masks alone."""
    images = np.unique(truth.image_ids)
    is_scored = np.isin(found.image_ids, images)
    if len(truth) and not is_scored.all():
        left_out = counted(int((~is_scored).sum()), "detection")
        warn(
            [
                f"As in torchmetrics, iou_type='segm' leaves out images without objects, and so "
                f"{left_out}. To count them as false positives, pass iou_type=('bbox', 'segm')."
            ]
        )
    return truth.listing(images), found[is_scored]
