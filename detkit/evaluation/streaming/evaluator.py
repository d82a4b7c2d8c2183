"""Evaluation a batch at a time, for training loops and clusters."""

import copy
import math
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_ids, as_texts, is_text
from detkit._core.errors import InputError, a_few, option, warn
from detkit.evaluation.checks.conventions import check_sample
from detkit.evaluation.checks.sample import Sample, concatenate, sample_of
from detkit.evaluation.checks.warnings import as_warnings, count_warnings
from detkit.evaluation.evaluate import fitted, score
from detkit.evaluation.join import IdIndex, join
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.matching import match_tables
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Result, state_of
from detkit.evaluation.rules import Rules
from detkit.evaluation.streaming.batches import (
    check_same_names,
    tables_of_lists,
    with_class_names,
    with_listed_classes,
)
from detkit.evaluation.streaming.records import Fingerprint, Records, combine, fingerprints
from detkit.formats.format import DETECTIONS, TRUTH
from detkit.formats.in_memory.pairing import has_made_up_ids, ids_of_pairs, refuse_made_up_ids
from detkit.formats.in_memory.registry import collected, images_in, refuse_image_ids
from detkit.formats.in_memory.source import ImageDicts
from detkit.formats.read import read_detections, read_truth
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_names import as_truth_classes, names_of, refuse_case_twins
from detkit.tables.ids import ClassNames, Id, as_class_names, common_spelling

SAMPLED_IMAGES = 200  # the first ones, for the check of conventions
SCORE_ROUNDING = 0.05  # relative: several steps of bfloat16, the coarsest type that models run in
UNLIKE_REPEATS = (
    "Two evaluators have clearly different detections for the same image. Only the first one's are "
    "scored."
)


class Batch(NamedTuple):
    records: Records
    fingerprints: list[Fingerprint] | None
    """None for images without ids."""
    tables: tuple[GroundTruth, Detections] | None
    warning_counts: dict[str, Array]
    untranslated: dict[Id, str] | None
    """The detections' names, where the batch had no classes of the truth to join them to."""

    def only(self, wanted: Array) -> "Batch":
        """Of the images that a mask picks."""
        records, tables = self.records.only(wanted), self.tables
        return self._replace(
            records=records,
            fingerprints=list(compress(self.fingerprints or (), wanted)),
            tables=tables
            and (tables[0].for_images(records.images), tables[1].for_images(records.images)),
            warning_counts={kind: counts[wanted] for kind, counts in self.warning_counts.items()},
        )


class Evaluator:
    """Compute mAP batch by batch, as in a training loop.

    The result is exactly that of one `evaluate` call, however the images are split and ordered. It
    can be pickled.

    Args:
        protocol: A `Protocol`, or its name: "coco", "voc07", "voc12", "dota", "lvis", "lvis-fixed",
            "openimages", "ultralytics" or "ultralytics-8.4.277". By default "coco", unless the
            ground truth has the fields of LVIS or Open Images.
        keep_tables: Keep the boxes, and not only the outcomes of matching. A result then also
            answers at other IoU thresholds, and says which detection matched which object.
        iou_type: What is compared: "bbox", "segm" (masks), "boundary", "keypoints" or "obb"
            (oriented boxes). By default the protocol's, or "obb" if both sides have oriented boxes.
        class_agnostic: Treat all classes as one. By default as the protocol says.
        sigmas: For each keypoint, how far its labels scatter, as a share of the object's size. By
            default COCO's.
        box_format: That of boxes in dicts: "xyxy" (corners), "xywh" (top-left corner and size) or
            "cxcywh" (center and size).
        check_conventions: Refuse a systematic mistake in the boxes or classes, such as a wrong box
            format, with an error that says how to read them.
        class_names: The names of the classes: a list from class 0, or a mapping from class to name.
            They are for any side that has no names of its own.

    Raises:
        InputError: If the protocol is unknown, or an option does not fit it.
    """

    def __init__(
        self,
        protocol: Protocol | str | None = None,
        *,
        keep_tables: bool = False,
        iou_type: str | None = None,
        class_agnostic: bool | None = None,
        sigmas: Sequence[float] | None = None,
        box_format: str = "xyxy",
        check_conventions: bool = True,
        class_names: ClassNames | None = None,
    ) -> None:
        self.class_names = as_class_names(class_names, np.empty(0, np.int64))
        self._rules = Rules.of(
            protocol, iou_type=iou_type, class_agnostic=class_agnostic, sigmas=sigmas
        )
        self.check_conventions, self._shown = check_conventions, set[str]()
        self.keep_tables, self.box_format = keep_tables, box_format
        self.reset()

    def reset(self) -> None:
        """Forget every image, as between two epochs."""
        self.protocol, self._is_settled = self._rules.stated, False
        self._samples: list[Sample] = []
        self._has_sizes = False
        self._are_normalized: set[bool] = set()
        self._batches: list[Batch] = []
        self._seen: dict[Id, Fingerprint] = {}
        self._listed: dict[Id, None] = {}
        self._names: dict[Id, str] = {}
        self._frequencies: dict[Id, str] = {}
        self._notes: dict[str, None] = {}
        self._inputs: dict[Path, None] = {}
        self._found_names: dict[Id, str] = {}
        self._detected: set[str] = set()

    def update(
        self,
        truth: GroundTruth | Any,
        found: Detections | Any,
        image_ids: ArrayLike | None = None,
    ) -> None:
        """Add whole images. One sent again counts once, and must have the same content.

        Args:
            truth: Anything that `evaluate` takes, such as a list with a dict for each image.
            found: The detections on the same images. Two lists are paired by position.
            image_ids: Those of a list's entries. By default they are each target's "image_id",
                or else each output's. Images with neither are always distinct.

        Raises:
            InputError: If a side cannot be read, the two cannot be paired, an image was sent
                before with other content, or a class with another name.
        """
        if isinstance(truth, GroundTruth) and isinstance(found, Detections):
            refuse_image_ids(image_ids)
            refuse_made_up_ids(truth, found)
            self._update(truth, found)
            return
        truth, found = collected(truth), collected(found)
        targets, outputs = (
            ImageDicts([]) if isinstance(side, list | tuple) and not side else images_in(side)
            for side in (truth, found)
        )
        if targets is not None and outputs is not None:
            self._update_lists(targets, outputs, ids_of_pairs(targets, outputs, image_ids))
            return
        if targets is None and outputs is None:
            refuse_image_ids(image_ids)
        if not isinstance(truth, GroundTruth):
            truth = read_truth(truth, **self._reader_options(targets, image_ids))
        if not isinstance(found, Detections):
            found = read_detections(found, truth, **self._reader_options(outputs, image_ids))
        refuse_made_up_ids(truth, found)
        self._update(truth, found)

    def _reader_options(
        self, images: ImageDicts | None, image_ids: ArrayLike | None
    ) -> dict[str, Any]:
        options: dict[str, Any] = {"iou_type": self._rules.stated.iou_type}
        if images:
            options |= {"image_ids": image_ids, "box_format": images.box_format or self.box_format}
        return options

    def _update_lists(self, targets: ImageDicts, outputs: ImageDicts, ids: Array | None) -> None:
        if ids is not None and len(np.unique(ids)) < len(ids):  # a padded sampler's repeat
            for index in range(len(ids)):
                self._update_lists(targets.only(index), outputs.only(index), ids[[index]])
        elif targets:
            iou_type = (self.protocol if self._is_settled else self._rules.stated).iou_type
            is_stated = self._rules.is_iou_type_stated
            self._update(
                *tables_of_lists(targets, outputs, ids, iou_type, is_stated, self.box_format)
            )

    def _update(
        self, truth: GroundTruth, found: Detections, has_unused_masks: bool = False
    ) -> None:
        units = {truth.is_normalized} if len(truth) else set()
        self._check_units(units)
        if self.class_names:
            truth = with_class_names(truth, self.class_names)
            found = with_class_names(found, self.class_names)
        self._check_names(truth.class_names or {}, found.class_names or {})
        has_ids = not has_made_up_ids(truth)
        # No order of rows outlasts a split.
        found = found.replace_unchecked(origin=found.origin._replace(is_ranked=False))
        if not self._is_settled:  # until both sides have rows, the protocol makes no difference
            self.protocol = self._rules.for_tables(truth, found)
            self._is_settled = bool(len(truth) and len(found))
        joined = join(truth, found, self.protocol.class_agnostic, is_whole=False)
        fitted(joined, self.protocol)  # refuses fractions where pixels are needed
        records = Records.of(match_tables(joined, self.protocol), joined)
        marks = fingerprints(joined, self.protocol.iou_type) if has_ids else None
        tables = joined.tables() if self.keep_tables else None
        own_names = None if len(joined.listed) else found.class_names or {}
        counts = count_warnings(joined, self.protocol, self._rules.is_iou_type_stated)
        if has_unused_masks:
            counts["masks"] = np.ones(len(joined.images), np.int64)
        batch = Batch(records, marks, tables, counts, own_names)
        self._check_own_repeats(batch)
        self._add([batch])
        if self.check_conventions and (room := self._room_for_samples()) > 0:
            self._samples.append(sample_of(joined, room))
        self._has_sizes = self._has_sizes or not truth.has_no_sizes
        self._are_normalized |= units
        self._listed |= dict.fromkeys(joined.listed.tolist())
        self._detected.update(found.classes.tolist() if is_text(found.classes) else ())
        self._names |= truth.class_names or {}
        self._found_names |= found.class_names or {}
        self._frequencies |= truth.class_frequencies or {}
        self._notes |= dict.fromkeys(truth.warnings + found.warnings)
        self._inputs |= dict.fromkeys(truth.origin.inputs + found.origin.inputs)

    def _check_units(self, are_normalized: set[bool]) -> None:
        if len(self._are_normalized | are_normalized) > 1:
            raise InputError(
                "some ground truth is in fractions, and some in pixels: read the fractions with "
                f"{option('image_sizes')}"
            )

    def _check_names(self, names: dict[Id, str], found_names: dict[Id, str]) -> None:
        if self._rules.stated.class_agnostic:
            return
        check_same_names(self._names, names, TRUTH)
        if not self._names and not names:  # else each batch's detections are joined by name
            check_same_names(self._found_names, found_names, DETECTIONS)

    def _room_for_samples(self) -> int:
        return SAMPLED_IMAGES - sum(each.image_count for each in self._samples)

    def _repeats(self, batches: list[Batch]) -> Iterator[tuple[Id, Fingerprint, Fingerprint]]:
        """Each image that was sent before, with its fingerprints then and now."""
        for batch in batches:
            images = batch.records.images.tolist()
            for image, mark in zip(images, batch.fingerprints or (), strict=False):
                if (earlier := self._seen.get(image)) is None:
                    continue
                if earlier.objects != mark.objects:
                    raise InputError(
                        f"image {image!r} was sent before with other content in its ground truth. "
                        "Send each image's objects together, under image_ids that are its own"
                    )
                yield image, earlier, mark

    def _check_own_repeats(self, batch: Batch) -> None:
        for image, earlier, mark in self._repeats([batch]):
            if earlier.detections != mark.detections:
                raise InputError(
                    f"image {image!r} was sent before with other content in its detections. "
                    "Call reset() between epochs, and send each image's detections together"
                )

    def _check_merged_repeats(self, batches: list[Batch]) -> None:
        """Another process rounds a padded sampler's repeat otherwise, and a model may draw random
        numbers. But padding is a few images, and never most of them."""
        unlike = [
            image
            for image, earlier, mark in self._repeats(batches)
            if not math.isclose(earlier.best_score, mark.best_score, rel_tol=SCORE_ROUNDING)
        ]
        if len(unlike) > max(1, sum(len(batch.records.images) for batch in batches) / 2):
            raise InputError(
                f"two evaluators have other detections for the same images ({a_few(unlike)}). Give "
                "each only the ground truth of its own images, and call reset() between epochs"
            )
        if unlike:
            self._notes[UNLIKE_REPEATS] = None

    def _add(self, batches: list[Batch]) -> None:
        """Keep the images that are new."""
        for batch in batches:
            if batch.fingerprints is not None:
                is_new = np.array(
                    [image not in self._seen for image in batch.records.images.tolist()], bool
                )
                batch = batch if is_new.all() else batch.only(is_new)
                self._seen.update(
                    zip(batch.records.images.tolist(), batch.fingerprints or (), strict=True)
                )
            if len(batch.records.images):
                self._batches.append(batch)

    def merge(self, other: Self) -> Self:
        """Add the images of another evaluator, such as another process's.

        Args:
            other: An evaluator with the same protocol.

        Returns:
            This evaluator.

        Raises:
            InputError: If `other` is this evaluator, has another protocol or other class names, or
                lacks the tables that this one keeps.
        """
        if (
            not isinstance(other, Evaluator)
            or other is self
            or (
                other.protocol != self.protocol
                if self._is_settled and other._is_settled
                else other._rules.stated not in (self.protocol, self._rules.stated)
            )
        ):
            raise InputError("only another Evaluator with the same protocol can be merged")
        if self.keep_tables and not other.keep_tables:
            raise InputError(f"the other Evaluator needs {option('keep_tables', True)} too")
        self._check_units(other._are_normalized)
        self._check_names(other._names, other._found_names)
        self._check_merged_repeats(other._batches)
        self._add(
            [each if self.keep_tables else each._replace(tables=None) for each in other._batches]
        )
        if other._is_settled and not self._is_settled:
            self.protocol, self._is_settled = other.protocol, True
        self._samples += other._samples if self._room_for_samples() > 0 else []
        self._has_sizes |= other._has_sizes
        self._are_normalized |= other._are_normalized
        self._listed |= other._listed
        self._detected |= other._detected
        self._names |= other._names
        self._found_names |= other._found_names
        self._frequencies |= other._frequencies
        self._notes |= other._notes
        self._inputs |= other._inputs
        return self

    def gather(self, group: Any = None) -> "Evaluator":
        """Collect the images of every process of `torch.distributed`.

        Every process must call it, and each gets the whole.

        Args:
            group: The process group. By default all processes.

        Returns:
            A new evaluator. Outside a process group it is a copy of this one.

        Raises:
            InputError: If `merge` refuses a process's evaluator.
        """
        from torch import distributed

        parts = [self]
        if distributed.is_available() and distributed.is_initialized():
            parts *= distributed.get_world_size(group)
            distributed.all_gather_object(parts, self, group)
        whole = copy.copy(self)
        whole.reset()
        for part in parts:
            whole.merge(part)
        return whole

    def compute(self) -> Result:
        """Score the images so far. More may follow.

        Returns:
            The result. Each of its `warnings` is raised once, as `DetkitWarning`.

        Raises:
            InputError: If `check_conventions` finds a mistake.
        """
        result = self._result()
        if self.check_conventions and (
            samples := [each for each in self._samples if each.image_count]
        ):
            check_sample(concatenate(samples), state_of(result).id_index, bool(self._names))
        # Between epochs only the counts in a warning change.
        kinds = {re.sub(r"[\d,.]+", "", text): text for text in result.warnings}
        warn(text for kind, text in kinds.items() if kind not in self._shown)
        self._shown.update(kinds)
        return result

    def _result(self) -> Result:
        batches = [batch.records for batch in self._batches]
        listed, *own_classes = common_spelling(
            [as_ids(list(self._listed), "classes"), *map(self._classes_of, self._batches)],
            "classes",
        )
        classes, (images, image_indices) = (
            np.unique(np.concatenate([listed, *own_classes])),
            self._images(),
        )
        if not self._names and not self._found_names and is_text(listed):
            refuse_case_twins(listed.tolist(), self._detected)
        names = names_of(
            classes, {} if self.protocol.class_agnostic else self._names or self._found_names
        )
        id_index = IdIndex(images, classes, listed, names, self._frequencies)
        joined = None
        if self.keep_tables or not batches:
            joined = join(*self._tables(id_index, image_indices, own_classes), is_whole=False)
            state = state_of(score(joined, self.protocol))
            matches, id_index = state.matches, state.id_index
        else:
            indices = image_indices, [np.searchsorted(classes, each) for each in own_classes]
            matches = combine(batches, indices, (len(images), len(classes)), self.protocol)
            if True in self._are_normalized:
                matches = matches.without_area_ranges()
            matches = matches if self._has_sizes else matches.without_sizes()
        counts = [batch.warning_counts for batch in self._batches]
        warnings = as_warnings(counts, id_index.unlisted, len(matches.truth_classes))
        notes = [*self._notes, *warnings]
        return Result(MatchState(matches, id_index, joined, notes, list(self._inputs)))

    def _classes_of(self, batch: Batch) -> Array:
        if self.protocol.class_agnostic:
            return batch.records.classes
        if batch.untranslated is None:
            return with_listed_classes(batch.records.classes, self._names)
        listed = as_ids(list(self._listed), "classes")
        return as_truth_classes(
            batch.records.classes, batch.untranslated or None, listed, self._names, is_whole=False
        )

    def _images(self) -> tuple[Array, list[Array]]:
        """All ids, sorted, and where each batch's are. Images without ids follow, as they came."""
        named = common_spelling(
            (b.records.images for b in self._batches if b.fingerprints is not None), "image_ids"
        )
        ids = np.unique(np.concatenate(named)) if named else np.empty(0, np.int64)
        if len(ids) < sum(map(len, named)):
            raise InputError("one image was sent with its id as a number, and again as text")
        places, total, indices = iter(named), len(ids), []
        for records, marks, *_ in self._batches:
            if marks is None:
                indices.append(np.arange(total, total := total + len(records.images)))
            else:
                indices.append(np.searchsorted(ids, next(places)))
        extra = np.arange(total - len(ids))
        if is_text(ids):
            made_up = as_texts([f"{ids[-1]}+{number:09}" for number in extra.tolist()])
            return np.append(ids, made_up), indices
        return np.append(ids, extra + ids.max(initial=-1) + 1), indices

    def _tables(
        self, id_index: IdIndex, indices: list[Array], classes: list[Array]
    ) -> tuple[GroundTruth, Detections]:
        truths, founds = [GroundTruth([], all_image_ids=[])], [Detections([], [])]
        for (records, _, tables, *_), index, own in zip(
            self._batches, indices, classes, strict=True
        ):
            assert tables is not None
            truths.append(tables[0].renamed(records.images, id_index.images[index]))
            found = tables[1].renamed(records.images, id_index.images[index])
            founds.append(
                found.replace_unchecked(
                    classes=own[np.searchsorted(records.classes, found.classes)]
                )
            )
        listed = {key: id_index.class_names.get(key, str(key)) for key in id_index.listed.tolist()}
        truth = GroundTruth.concatenate(truths).replace_unchecked(class_names=listed or None)
        # Under the same names, the join leaves the classes as they are: ids may be text by now.
        return truth, Detections.concatenate(founds).replace_unchecked(class_names=listed or None)
