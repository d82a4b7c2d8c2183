"""Simulated detectors, from which any number of fresh samples can be drawn."""

from typing import NamedTuple

import numpy as np

import detkit


class World(NamedTuple):
    """Each image has a difficulty, shared by its objects, and a clutter that breeds false ones."""

    images: int = 300
    objects: float = 5
    """In an image, on average."""
    classes: int = 1
    spread: float = 1
    """Of the difficulty and the clutter. At 0, detections are independent."""
    false_share: float | None = None
    """If given, scores say nothing: this share of the detections is false at every threshold."""

    def truth(self, rng):
        """The objects, far apart, and each image's difficulty and clutter."""
        images = np.arange(self.images).repeat(rng.poisson(self.objects, self.images))
        weights = 1 / np.arange(1, self.classes + 1)
        classes = rng.choice(self.classes, len(images), p=weights / weights.sum())
        boxes = np.array([100, 0, 100, 0]) * np.arange(len(images))[:, None] + [0, 0, 40, 40]
        truth = detkit.GroundTruth(boxes, classes, images, all_image_ids=range(self.images))
        return truth, rng.normal(0, self.spread, (2, self.images))

    def detect(self, rng, truth, moods, skill=0.0):
        difficulty, clutter = moods + rng.normal(0, self.spread / 2, moods.shape)
        clutter = np.exp(clutter - 1.25 * self.spread**2 / 2)  # 1 on average
        logits = rng.normal(1.5 + skill - difficulty[truth.image_ids], 1.2)
        if self.false_share is None:
            seen, rate, false_logits = logits > -2, 2, (-1.5, 1.3)
        else:
            seen = logits < np.inf
            rate = self.false_share / (1 - self.false_share)
            false_logits = (0, 1)
            logits = rng.normal(0, 1, len(truth))
        false = np.arange(self.images).repeat(rng.poisson(self.objects * rate * clutter))
        boxes = truth.xyxy[seen] + rng.normal(0, 2, (seen.sum(), 4))
        return detkit.Detections(
            np.vstack([boxes, np.tile([0, 100, 40, 140], (len(false), 1))]),
            1 / (1 + np.exp(-np.append(logits[seen], rng.normal(*false_logits, len(false))))),
            np.append(truth.classes[seen], rng.choice(truth.classes, len(false))),
            np.append(truth.image_ids[seen], false),
        )

    def sample(self, rng):
        truth, moods = self.truth(rng)
        return detkit.evaluate(truth, self.detect(rng, truth, moods), check_conventions=False)

    def rivals(self, rng, advantage=0.0):
        """The truth and two models' detections. They are equally good, unless b has an
        advantage."""
        truth, moods = self.truth(rng)
        return truth, self.detect(rng, truth, moods), self.detect(rng, truth, moods, advantage)


class Record(NamedTuple):
    missed: float
    """The share of fresh samples on which the goal was not met."""
    declined: float
    """The share of trials with no threshold, which promise nothing."""
    recall: float
    precision: float
    """On the fresh samples, where there was a threshold."""


def threshold_trials(world, goal, confidences, trials, seed=0):
    """Choose on one sample, and count on another. Gives a `Record` for each confidence."""
    rng, rows = np.random.default_rng(seed), {confidence: [] for confidence in confidences}
    for _ in range(trials):
        old, new = world.sample(rng), world.sample(rng)
        for confidence, own in rows.items():
            if (cut := detkit.choose_thresholds(old, **goal, confidence=confidence)[0]) is not None:
                counts = new.counts_per_class(0.5, cut)[0]
                missed = (
                    counts.precision < goal.get("min_precision", 0)
                    or counts.recall < goal.get("min_recall", 0)
                    or counts.fp / world.images > goal.get("max_fp_per_image", np.inf)
                )
                own.append((missed, counts.recall, counts.precision))
    return [
        Record(
            sum(row[0] for row in own) / trials,
            1 - len(own) / trials,
            *np.nanmean(own or [[0] * 3], axis=0)[1:],
        )
        for own in rows.values()
    ]


def comparison_trials(world, trials, draws, advantage=0.0, seed=0):
    """How often the models are called different overall, and in any class."""
    rng, calls = np.random.default_rng(seed), []
    for _ in range(trials):
        found = detkit.compare(*world.rivals(rng, advantage), draws=draws, check_conventions=False)
        calls.append(
            [found.significant, any(each.significant for each in found.per_class.values())]
        )
    return np.mean(calls, axis=0)


def interval_trials(world, trials, draws, seed=0, metric="AP"):
    """Of the intervals given, the share that hold and the median width; and the share not given."""
    rng = np.random.default_rng(seed)
    long_run = world._replace(images=int(500_000 / world.objects)).sample(rng).metrics[metric]
    intervals = [
        detkit.confidence_interval(world.sample(rng), metric, draws=draws) for _ in range(trials)
    ]
    low, high = np.transpose([each for each in intervals if each != (0, 1)])
    holds = np.mean((low <= long_run) & (long_run <= high))
    return holds, np.median(high - low), 1 - len(low) / trials
