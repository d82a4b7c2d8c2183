"""A release gate: does the interval of a change rule out too large a drop?"""

import math
from dataclasses import dataclass
from statistics import NormalDist

from detkit._core.arrays import as_number
from detkit._core.errors import InputError, option

PASSED, FAILED, UNCLEAR = "passed", "failed", "unclear"
CHANCE_TO_SETTLE = 0.8  # the usual power of a test


@dataclass(frozen=True)
class Gate:
    """The outcome of `Comparison.gate`. It is true only if it passed."""

    verdict: str
    """One of "passed", "failed" (the drop is clearly too large) or "unclear" (it may be)."""
    max_drop: float
    """The largest drop that is allowed, in the metric's own units."""
    images_needed: int | None
    """If unclear: about how many images in all would settle it 4 times in 5, were the true change
    the measured one. None otherwise, and where these images cannot show it."""
    reason: str
    """The verdict in a sentence."""

    @property
    def passed(self) -> bool:
        """Whether the interval rules out a larger drop than `max_drop`."""
        return self.verdict == PASSED

    def __bool__(self) -> bool:
        return self.passed


def as_max_drop(value: float) -> float:
    if not 0 <= (drop := as_number(value, option("max_drop").rstrip("="))) < 1:
        raise InputError(
            f"{option('max_drop', value)} must be at least 0 and below 1: one point of AP is 0.01"
        )
    return drop


def judge(
    metric: str,
    baseline: float,
    change: float,
    interval: tuple[float, float],
    confidence: float,
    image_count: int,
    max_drop: float,
) -> Gate:
    max_drop, (low, high) = as_max_drop(max_drop), interval
    drop = f"a drop in {metric} of more than {max_drop:g}"
    if math.isnan(change):
        reason = f"{metric} is undefined for a model with no detection above the score threshold"
        return Gate(FAILED, max_drop, None, reason)
    if high - low >= 2:
        fewest = math.ceil(1 - math.log2(1 - confidence))
        reason = (
            f"there are too few images to rule out {drop}: an interval needs at least {fewest} "
            "that count toward it, and more if they disagree"
        )
        return Gate(UNCLEAR, max_drop, None, reason)
    if baseline <= max_drop:  # a gate must be able to fail
        reason = (
            f"{metric} is only {baseline:.4f} for the baseline, so no model could show {drop}. "
            "Check how the baseline is run and read"
        )
        return Gate(UNCLEAR, max_drop, None, reason)
    span = f"the {confidence * 100:g}% interval, {low:+.4f} to {high:+.4f},"
    if low >= -max_drop:
        return Gate(PASSED, max_drop, None, f"{span} rules out {drop}")
    if high < -max_drop:
        return Gate(FAILED, max_drop, None, f"{span} shows {drop}")
    reason = f"{span} cannot rule out {drop}. "
    margin, room = max(change - low, high - change), change + max_drop  # one end may be clipped
    if math.isclose(room, 0, abs_tol=1e-9):
        reason += "The change is right at that limit, so more images may not settle it"
        return Gate(UNCLEAR, max_drop, None, reason)
    needed = _images_needed(image_count, margin / abs(room), confidence)
    reason += (
        f"If the change stays at {change:+.4f}, about {needed:,} images in place of these "
        f"{image_count:,} would settle it as a {'pass' if room > 0 else 'failure'}"
    )
    return Gate(UNCLEAR, max_drop, needed, reason)


def _images_needed(image_count: int, excess: float, confidence: float) -> int:
    """The interval narrows with the square root of the images, and is `excess` times too wide.

    One that just fits would settle half of the samples, since their own change varies too.
    """
    quantile = NormalDist().inv_cdf
    allowance = 1 + quantile(CHANCE_TO_SETTLE) / quantile((1 + confidence) / 2)
    needed = math.ceil(image_count * (excess * allowance) ** 2)
    unit: int = 10 ** max(len(str(needed)) - 2, 0)  # two digits
    return math.ceil(needed / unit) * unit
