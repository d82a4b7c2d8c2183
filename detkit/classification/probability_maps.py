"""Tell one-channel probability maps from label maps, and threshold them."""

from collections.abc import Set
from dataclasses import dataclass, field

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, counted, option
from detkit.formats.label_maps.images import GRAY, LabelMap

USUAL_THRESHOLD = 0.5
DARKEST_GRAY = 32  # grays chosen for the eye go beyond it; VOC's and Cityscapes' labels do not
MANY_LEVELS = 8  # more wrong classes than a model of one class predicts
WHITES = {np.dtype(np.uint8): 255, np.dtype(np.uint16): 65_535}


def threshold_advice() -> str:
    return f"If the predictions are probabilities, pass {option('threshold', USUAL_THRESHOLD)}"


def is_gray(color: int) -> bool:
    return color == (color & 255) * GRAY


def _without_gray_palette(image: LabelMap) -> LabelMap:
    """GIFs and PNG optimizers store grays as a palette, in any order."""
    if image.palette and all(is_gray(image.palette[each]) for each in np.unique(image.labels)):
        return LabelMap((np.array(image.palette) & 255).astype(np.uint8)[image.labels])
    return image


@dataclass
class Thresholding:
    """Turns a folder's predictions into labels, and keeps what shows whether that was right."""

    stated: float | None
    peaks: list[float] = field(default_factory=list)
    """The highest probability of each map that was thresholded."""
    gray_peaks: list[float] = field(default_factory=list)
    """Of each gray image, its highest level below 255, which labels use for void."""

    faint: dict[str, bool] = field(default_factory=dict)
    """The gray images of only 0 and 1, each with whether its ones are mostly on the object."""

    @property
    def threshold(self) -> float:
        return USUAL_THRESHOLD if self.stated is None else self.stated

    def labels_of(self, predicted: LabelMap, truth: Array, name: str) -> LabelMap:
        """Unless a threshold is stated, only floats with fractions are probabilities."""
        if self.stated is not None:
            predicted = _without_gray_palette(predicted)
        values = predicted.labels
        is_float, has_one_channel = values.dtype.kind == "f", values.ndim == truth.ndim
        if self.stated is None:
            if not (is_float and has_one_channel) or (values == np.floor(values)).all():
                return predicted
        elif predicted.palette or not has_one_channel or not (is_float or values.dtype in WHITES):
            raise InputError(
                f"{option('threshold')} is for one channel of floats, or of 8-bit or 16-bit grays, "
                "which this prediction is not. Leave it out for labels, or a channel for each class"
            )
        white, peak = WHITES.get(values.dtype, 1), float(values.max(initial=0))
        if not (values.min(initial=0) >= 0 and peak <= white):
            raise InputError(
                f"the prediction runs from {values.min():g} to {peak:g}, so it holds no "
                f"probabilities for {option('threshold')}. Apply a sigmoid to logits, and resize "
                "labels by nearest neighbor"
            )
        self.peaks.append(peak / white)
        if not is_float:
            self.gray_peaks.append(float(values.max(initial=0, where=values != 255)))
        if not is_float and peak == 1 and values.shape == truth.shape:
            self.faint[name] = bool((truth[values == 1] != 0).mean() > 0.5)
        return LabelMap((values > self.threshold * white).view(np.uint8))

    def check(self, truth: Set[int], predicted: Set[int], may_be_labels: bool) -> list[str]:
        """Judge all files together, by each side's labels other than void. Gives warnings."""
        if not self.peaks:
            return [] if may_be_labels else _check_labels(truth, predicted)
        if strays := (truth | predicted) - {0, 1}:
            raise InputError(
                f"one channel of probabilities, cut at {option('threshold', self.threshold)}, "
                f"gives classes 0 and 1, but there is also label {a_few(sorted(strays))}. Save "
                "labels, or a channel for each class"
            )
        if 0 < (level := max(self.gray_peaks, default=0)) < DARKEST_GRAY:
            raise InputError(
                f"the predictions look like labels, not probabilities, as they go up to {level:g} "
                f"apart from 255: leave out {option('threshold')}"
            )
        if masks := sorted(name for name, is_on_object in self.faint.items() if is_on_object):
            raise InputError(
                f"prediction {a_few(masks)} holds only 0 and 1, like a mask, but among grays 1 is "
                "a probability near 0. Save a mask as 0 and 255, or probabilities as floats"
            )
        if self.stated is not None and max(self.peaks) <= self.stated:
            return [
                f"No pixel is above {option('threshold', self.stated)}: the highest probability is "
                f"{max(self.peaks):.3g}. Grays are divided by 255, or by 65,535 if they have 16 "
                "bits. If the predictions are labels, leave the option out."
            ]
        if self.faint:
            return [
                f"Prediction {a_few(sorted(self.faint))} holds only 0 and 1, which were read as "
                "probabilities near 0. If it is a mask, save it as 0 and 255."
            ]
        if self.stated is not None:
            return []
        if max(self.peaks) <= USUAL_THRESHOLD:
            raise InputError(
                f"the predictions' fractions reach only {max(self.peaks):g}, as labels divided by "
                f"255 would. {threshold_advice()}"
            )
        return [
            f"{counted(len(self.peaks), 'prediction')} held probabilities: those above "
            f"{USUAL_THRESHOLD} are class 1. Choose another limit with {option('threshold')}."
        ]


def _check_labels(truth: Set[int], predicted: Set[int]) -> list[str]:
    """Whether predictions that were read as labels look like the grays of probabilities."""
    highest = max({1, *truth})
    strays = [each for each in predicted if each > highest]
    advice = f"if they are labels, pass {option('num_classes')}"
    if highest == 1 and (len(strays) >= MANY_LEVELS or max(strays, default=0) >= DARKEST_GRAY):
        raise InputError(
            f"the truth is a binary mask, but the predictions go up to {max(strays)}. "
            f"{threshold_advice()}; {advice}"
        )
    if len(strays) >= max(highest, DARKEST_GRAY):  # a model of many classes may stray this far
        return [
            f"The predictions were read as labels, but {len(strays)} of them are above the "
            f"truth's highest, {highest}. If they are probabilities, they need a binary truth and "
            f"{option('threshold')}; {advice}."
        ]
    return []
