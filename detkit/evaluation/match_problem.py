"""Each protocol's rules of matching, as input for the one matcher.

The matcher gives each detection its best free object, the later of equals. The other rules are
that same rule on fewer, or reordered, pairs.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit.evaluation.join import Join, Side
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.similarities import Pairs, in_regions, similarities_of
from detkit.formats.annotations import factorize
from detkit.tables.ids import Id, find_ids


class MatchProblem(NamedTuple):
    """Who may match whom, and what counts. It holds for any scores, and any subset of
    detections."""

    pairs: Pairs
    found_areas: Array
    truth_areas: Array
    truth: Side
    regular: Array
    """For each object: whether it must be found."""
    reusable: Array
    """For each object: whether it can be matched again and again."""
    ignored: Array | None = None
    """For each detection: whether it is ignored, and not wrong, if it matches nothing."""
    groups: Array | None = None
    """For each object: whether it absorbs many detections, the best of which finds it."""


def match_problem(joined: Join, protocol: Protocol) -> MatchProblem:
    truth = joined.truth_table
    regular = unmarked = ~(truth.crowd | truth.ignore)
    ignores_poses = protocol.iou_type == "keypoints" and not protocol.rulebook.unlabeled_poses_count
    if ignores_poses and truth.keypoints is not None:
        regular = unmarked & (truth.keypoints[..., 2] > 0).any(axis=1)
    problem = MatchProblem(*similarities_of(joined, protocol), joined.truth, regular, truth.crowd)
    if truth.any_class is not None:
        problem = problem._replace(ignored=in_regions(joined, truth.any_class))
    pairs = problem.pairs
    if protocol.rulebook.group_boxes:
        return _with_groups(problem, joined, protocol)
    if protocol.rulebook.best_object_only:
        return problem._replace(pairs=_best_of_each(pairs), reusable=~regular)
    if protocol.rulebook.regular_objects_only:
        kept = np.flatnonzero(unmarked[pairs.truth_rows])
        # Reversed, the first of equals wins. Where Ultralytics ignores poses, the later does.
        return problem._replace(pairs=pairs.take(kept if ignores_poses else kept[::-1]))
    return _federated(problem, joined, protocol) if protocol.rulebook.federated else problem


def _best_of_each(pairs: Pairs) -> Pairs:
    is_first = np.diff(pairs.found_rows, prepend=-1) != 0
    if is_first.all():
        return pairs
    owners = np.cumsum(is_first) - 1
    best = np.flatnonzero(
        pairs.values == np.maximum.reduceat(pairs.values, np.flatnonzero(is_first))[owners]
    )
    return pairs.take(best[np.diff(owners[best], prepend=-1) != 0])


def _with_groups(problem: MatchProblem, joined: Join, protocol: Protocol) -> MatchProblem:
    """A detection tries its best single object, and then its best group."""
    truth, found, pairs = joined.truth_table, joined.found_table, problem.pairs
    groups = truth.crowd if truth.any_class is None else truth.crowd & ~truth.any_class
    is_group = truth.crowd[pairs.truth_rows]
    best = _best_of_each(pairs.take(~is_group)), _best_of_each(pairs.take(is_group))
    pairs = Pairs(*map(np.concatenate, zip(*best, strict=True)))
    ignored: Array = np.minimum(*found.xywh_view[:, 2:].T) <= 0
    if problem.ignored is not None:
        ignored |= problem.ignored
    if not protocol.class_agnostic:
        labeled = _keys(joined, truth.verified_classes or {})
        ignored |= ~_is_in(
            _keys_of(joined.found, joined), np.append(_keys_of(joined.truth, joined), labeled)
        )
    return problem._replace(
        pairs=pairs.take(np.argsort(pairs.found_rows, kind="stable")),
        reusable=~problem.regular,
        ignored=ignored,
        groups=groups & ~truth.ignore,
    )


def _federated(problem: MatchProblem, joined: Join, protocol: Protocol) -> MatchProblem:
    """A miss counts only where the image is known to lack the class, or to have it all labeled."""
    truth, pairs = joined.truth_table, problem.pairs
    exists = problem.truth_areas > 0
    ignored = (problem.found_areas <= 0) | (False if problem.ignored is None else problem.ignored)
    if truth.absent_classes is not None and not protocol.class_agnostic:
        present = _keys_of(joined.truth, joined)
        verified = np.append(present[exists], _keys(joined, truth.absent_classes))
        verified = verified[~np.isin(verified, _keys(joined, truth.unfinished_classes or {}))]
        ignored |= ~_is_in(_keys_of(joined.found, joined), verified)
    return problem._replace(
        pairs=pairs.take(exists[pairs.truth_rows]),
        regular=exists & problem.regular,
        reusable=np.zeros_like(exists),
        ignored=ignored,
    )


def _is_in(keys: Array, known: Array) -> Array:
    """np.isin, without its sorting of all the keys."""
    known = np.append(np.sort(known), -1)
    is_known: Array = known[np.searchsorted(known[:-1], keys)] == keys
    return is_known


def _keys_of(side: Side, joined: Join) -> Array:
    """Each row's image and class as one number."""
    keys: Array = side.images.astype(np.int64) * len(joined.classes) + side.classes
    return keys


def _keys(joined: Join, classes_by_image: Mapping[Id, Sequence[Id]]) -> Array:
    images = find_ids(as_ids(list(classes_by_image), "image_ids"), joined.images, "image_ids")
    images = images.repeat([len(classes) for classes in classes_by_image.values()])
    distinct, codes = factorize(chain.from_iterable(classes_by_image.values()))
    classes = find_ids(np.array(distinct), joined.classes, "classes")[codes]
    keys: Array = (images * len(joined.classes) + classes)[(images >= 0) & (classes >= 0)]
    return keys
