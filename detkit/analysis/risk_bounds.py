"""How likely a rate counted on these images is to fail on as many new ones.

Detections in one image tend to be right or wrong together, so they are worth fewer independent
trials than they number. That ratio, the design effect, is measured at every threshold from the
spread between images. Clopper and Pearson's bound, or its Poisson form, then uses the smaller
count. False positives come in bursts, of which a sample rarely holds the worst, so the image with
the most of them counts twice.
"""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.distributions import beta_below, gamma_above
from detkit._kernels.matching import rank_within_images

BOTH_SAMPLES = 2  # the new images are a sample too, which doubles the variance


class Moments(NamedTuple):
    """Of the images' counts of some kind of detection, at each cut."""

    total: Array
    squares: Array
    most: Array


class Tally(NamedTuple):
    """A curve's true and false positives, best score first, and the cuts to judge."""

    images: Array
    is_true: Array
    objects: Array
    """For each image."""
    ends: Array
    """The last detection of each cut."""

    def moments(self, which: Array) -> Moments:
        images = self.images[which]
        before = np.empty_like(images)
        rank_within_images(images, np.array([0, len(images)], np.int32), len(self.objects), before)
        counts, total = np.append(0, before + 1.0), which.cumsum()[self.ends]
        squares = np.cumsum(2 * counts - 1) + 1
        return Moments(total, squares[total], np.maximum.accumulate(counts)[total])


def risk_to_precision(tally: Tally, limit: float) -> Array:
    true, false = tally.moments(tally.is_true), tally.moments(~tally.is_true)
    both = tally.moments(np.ones_like(tally.is_true))
    rate = true.total / both.total
    spread = (1 - rate) * true.squares + rate * false.squares - rate * (1 - rate) * both.squares
    failures, spread = false.total + false.most, spread + (rate * false.most) ** 2
    return _binomial_risk(true.total, failures, spread, both.squares / both.total, limit)


def risk_to_recall(tally: Tally, limit: float) -> Array:
    true, objects = tally.moments(tally.is_true), tally.objects.sum()
    rate, squares = true.total / objects, np.square(tally.objects, dtype=float).sum()
    products = np.cumsum(tally.objects[tally.images] * tally.is_true)[tally.ends]
    spread = true.squares - 2 * rate * products + rate**2 * squares
    return _binomial_risk(true.total, objects - true.total, spread, squares / objects, limit)


def risk_to_false_positives(tally: Tally, limit: float) -> Array:
    false, both = tally.moments(~tally.is_true), tally.moments(np.ones_like(tally.is_true))
    images, failures = len(tally.objects), false.total + false.most
    spread = false.squares + false.most**2 - failures**2 / (images + 1)
    effect = _design_effect(spread, failures, both.squares / both.total)
    allowed = limit * (images + 1) / effect
    return gamma_above((failures / effect + 1) / BOTH_SAMPLES, allowed / BOTH_SAMPLES)


def _binomial_risk(hits: Array, failures: Array, spread: Array, size: Array, limit: float) -> Array:
    """`spread` sums each image's squared surplus of hits; `size` is a typical image's trials."""
    effect = _design_effect(spread, hits * failures / (hits + failures), size)
    return beta_below(hits / effect / BOTH_SAMPLES, (failures / effect + 1) / BOTH_SAMPLES, limit)


def _design_effect(spread: Array, if_independent: Array, size: Array) -> Array:
    """A few failures cannot show whether failures come together, so the worst case, that images
    fail whole, gets the weight of one more. With no failures at all, each image is one trial."""
    effect: Array = np.maximum((spread + size) / (if_independent + 1), 1)
    return effect
