"""What the matcher decides: all that counts and curves are made from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detkit._core.arrays import Array
from detkit._core.counts import Counts
from detkit._core.curves import Curve
from detkit._kernels import matching as kernels
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.ranking import Ranking, places_in_groups
from detkit.tables.curves import best_f1_of, curve_of


@dataclass(frozen=True, eq=False)
class Matches:
    """No boxes, only outcomes.

    Every detection is matched, whatever the caps: a lower score cannot change what a higher one
    matched, so caps and score thresholds are applied afterwards.
    """

    protocol: Protocol
    ranking: Ranking
    true_bits: Array
    """(area range, word, ranked detection): a bit for each threshold at which it is a TP."""
    ignored_bits: Array
    """The same shape: a bit for each threshold at which it is neither a TP nor an FP."""
    truth_images: Array
    truth_classes: Array
    truth_counted: Array
    """(area range, object): whether it must be found."""

    @cached_property
    def object_counts(self) -> Array:
        """(area range, class)."""
        classes = len(self.ranking.class_starts) - 1
        counts = [np.bincount(self.truth_classes, each, classes) for each in self.truth_counted]
        return np.array(counts, int)

    def within_cap(self, cap: int | None = None) -> Array:
        """Which ranked detections it lets count; by default the protocol's largest cap."""
        cap = self.protocol.caps[-1] if cap is None else cap
        return self.ranking.ranks < min(cap, 2**31 - 1)

    def without_sizes(self) -> "Matches":
        """With no object in any range of size, so that those metrics are undefined."""
        counted = self.truth_counted.copy()
        counted[1:] = False
        return replace(self, truth_counted=counted)

    def without_area_ranges(self) -> "Matches":
        """As if the protocol had none."""
        return replace(
            self,
            protocol=Protocol.named(self.protocol, area_ranges={}),
            true_bits=self.true_bits[:1],
            ignored_bits=self.ignored_bits[:1],
            truth_counted=self.truth_counted[:1],
        )

    def objects_by_image(self, image_count: int, class_index: int | None = None) -> Array:
        counted = self.truth_counted[0]
        counted = counted if class_index is None else counted & (self.truth_classes == class_index)
        return np.bincount(self.truth_images[counted], minlength=image_count)

    def outcomes(self, threshold_index: int) -> tuple[Array, Array]:
        """Which ranked detections are true positives, and which false, over all areas."""
        word, bit = divmod(threshold_index, kernels.WORD_BITS)
        true, ignored = self.true_bits[0, word], self.ignored_bits[0, word]
        return true & (1 << bit) != 0, (true | ignored) & (1 << bit) == 0

    def curve(self, outcomes: tuple[Array, Array], class_index: int | None) -> Curve:
        """Of one class, or of all pooled."""
        return curve_of(*self._scored(outcomes, class_index))

    def best_f1(
        self, outcomes: tuple[Array, Array], class_index: int | None
    ) -> tuple[float, Counts]:
        return best_f1_of(*self._scored(outcomes, class_index))

    def _scored(
        self, outcomes: tuple[Array, Array], class_index: int | None
    ) -> tuple[Array, Array, Array, int]:
        part, counts = self.class_slice(class_index), self.object_counts[0]
        objects = counts.sum() if class_index is None else counts[class_index]
        return self.ranking.scores[part], outcomes[0][part], outcomes[1][part], int(objects)

    def class_slice(self, class_index: int | None) -> slice:
        starts = self.ranking.class_starts
        return slice(None) if class_index is None else slice(*starts[class_index : class_index + 2])

    def only(self, wanted: Array) -> "Matches":
        """Of the images that a mask picks, with images and rows numbered afresh."""
        ranking, new_images = self.ranking, np.cumsum(wanted, dtype=np.int32) - 1
        kept, objects = np.flatnonzero(wanted[ranking.images]), wanted[self.truth_images]
        is_kept, ranking = np.zeros(len(ranking.rows), bool), ranking.only(kept)
        is_kept[ranking.rows] = True
        if self.protocol.cap_scope == "class":
            ranking = ranking._replace(ranks=places_in_groups(ranking.class_starts))
        new_rows = np.cumsum(is_kept, dtype=np.int32) - 1
        return replace(
            self,
            ranking=ranking._replace(
                rows=new_rows[ranking.rows], images=new_images[ranking.images]
            ),
            true_bits=self.true_bits.take(kept, axis=-1),
            ignored_bits=self.ignored_bits.take(kept, axis=-1),
            truth_images=new_images[self.truth_images[objects]],
            truth_classes=self.truth_classes[objects],
            truth_counted=self.truth_counted.compress(objects, axis=1),
        )
