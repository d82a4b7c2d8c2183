"""Read an offset, a map or another order of classes from the confusion of well-placed boxes."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array, is_text
from detkit._kernels.grouping import number_ids
from detkit.evaluation.checks.sample import Sample
from detkit.tables.class_maps import NAMED_MAPS
from detkit.tables.ids import Id, plain_id

LEAST_PAIRS = 3
LEAST_AGREEMENT = 0.6  # of the pairs that a reading changes; a trained model has 0.8 or more
MOST_LEFT_RIGHT = 0.25  # pairs that are right as they are, for each that the reading makes right
WORST_CONFUSION = 0.7  # how often a merely confused model may take one class for the same other
LEAST_EVIDENCE = math.log(1e4)  # odds against chance
COCO_WITHOUT_GAPS = {key: index + 1 for key, index in NAMED_MAPS["coco91"].items()}


class Pairs(NamedTuple):
    """Of a detection and the object that it sits on. An image gives each pair of classes once, as
    a model's mistakes within one image go together."""

    counts: Counter[tuple[Id, Id]]
    """By the detection's class in its source, and the object's."""
    present: dict[Id, Id]
    """What each class of the source is now taken for."""
    is_named: bool

    @property
    def wrong(self) -> int:
        return sum(
            count for (own, label), count in self.counts.items() if self.present[own] != label
        )


class Finding(NamedTuple):
    cause: str
    options: dict[str, Any]
    """Empty where the sample does not show all of the map."""


def pairs_of(sample: Sample, partners: Array) -> Pairs:
    objects, rows = np.unique(partners, return_index=True)  # each one's most confident detection
    objects, rows = objects[objects >= 0], rows[objects >= 0]
    images = np.arange(sample.image_count).repeat(sample.found.counts)[rows]
    own = source_classes(sample, sample.own_classes.tolist())
    labels = _labels_of(sample, objects, rows)
    triples = set(zip(images.tolist(), [own[row] for row in rows.tolist()], labels, strict=True))
    counts = Counter((source, plain_id(label)) for _, source, label in sorted(triples))
    present = dict(zip(own, map(plain_id, sample.found.classes.tolist()), strict=True))
    return Pairs(counts, present, bool(sample.own_names) or is_text(sample.own_classes))


def _distinct_boxes(sample: Sample) -> tuple[Array, Array]:
    """A number for each object, the same for equal boxes in an image, and the first with each."""
    images = np.arange(sample.image_count).repeat(sample.truth.counts)
    return number_ids(np.column_stack([images, sample.truth.boxes.astype(float).view(np.int64)]))


def has_a_hierarchy(sample: Sample) -> bool:
    """Whether so many boxes have several classes that it is no slip in labeling."""
    keys, distinct = _distinct_boxes(sample)
    return len(distinct) < 0.9 * len(keys)


def _labels_of(sample: Sample, objects: Array, detections: Array) -> list[Id]:
    """Where one box has several classes, as under a hierarchy, the detection's own if it is one."""
    truth = sample.truth
    labels, detected = truth.classes[objects].tolist(), sample.found.classes[detections].tolist()
    keys, distinct = _distinct_boxes(sample)
    if len(distinct) == len(keys):
        return list(labels)
    known = set(zip(keys.tolist(), truth.classes.tolist(), strict=True))
    choices = zip(keys[objects].tolist(), detected, labels, strict=True)
    return [own if (key, own) in known else label for key, own, label in choices]


def source_classes(sample: Sample, classes: list[Id]) -> list[Id]:
    """The detections' names, or their numbers before any option changed them."""
    if sample.own_names or is_text(sample.own_classes):
        return [(sample.own_names or {}).get(each, str(each)) for each in classes]
    options = sample.found.origin.options
    table = options.get("class_map")
    table = NAMED_MAPS[table] if isinstance(table, str) else table if table is not None else {}
    pairs = table.items() if isinstance(table, Mapping) else enumerate(table)
    back, offset = {new: old for old, new in pairs}, options.get("class_offset") or 0
    return [int(back.get(each, each)) - offset for each in classes]


def better_classes(
    pairs: Pairs, names: Mapping[Id, str], is_declared: bool, every_class: Collection[Id]
) -> Finding | None:
    """`names` has the ground truth's classes, and `every_class` the source's."""
    if pairs.wrong < LEAST_PAIRS:
        return None
    votes: dict[Id, Counter[Id]] = {}
    for (own, label), count in pairs.counts.items():
        votes.setdefault(own, Counter())[label] = count
    majority = {own: each.most_common(1)[0][0] for own, each in votes.items()}
    clear = {
        own: label
        for own, label in majority.items()
        if votes[own][label] >= max(LEAST_PAIRS, LEAST_AGREEMENT * votes[own].total())
    }

    def agreement(table: Mapping[Id, Id]) -> int:
        return sum(each[table[own]] for own, each in votes.items())

    # A rule that gets one clear class wrong explains only a part.
    rules = [
        (table, finding)
        for table, finding in _rules(pairs, majority, names, every_class)
        if all(
            votes[own][table[own]] > MOST_LEFT_RIGHT * votes[own][label]
            for own, label in clear.items()
        )
    ]
    if rules:
        table, finding = max(rules, key=lambda rule: agreement(rule[0]))
        if _is_systematic(pairs, table, names, is_declared, math.log(len(rules))):
            return finding
    moved = {own: label for own, label in clear.items() if label != pairs.present[own]}
    table = pairs.present | moved
    targets = Counter(table[own] for own in clear if pairs.present[own] in names)
    is_one_to_one = all(
        targets[label] == (pairs.present[own] in names) for own, label in moved.items()
    )
    freedom = len(moved) * math.log(len(names))
    # In the frames of a video a good model's mistakes repeat too, but they are the fewer.
    may_be_shuffled = len(set(moved.values())) > 1 and 2 * pairs.wrong > pairs.counts.total()
    if (is_one_to_one and _is_systematic(pairs, table, names, is_declared, freedom)) or (
        may_be_shuffled and _mistakes_repeat(pairs, votes)
    ):
        return _of_other_order(pairs, moved, majority, names, every_class)
    return None


def _rules(
    pairs: Pairs, majority: dict[Id, Id], names: Mapping[Id, str], every_class: Collection[Id]
) -> Iterator[tuple[dict[Id, Id], Finding]]:
    """The usual ways to number classes otherwise, the simplest first."""
    if pairs.is_named:
        return
    sources = [int(each) for each in {*every_class, *pairs.present}]
    ids = sorted(key for key in names if isinstance(key, int))
    gaps = Counter(label - int(own) for own, label in majority.items() if isinstance(label, int))
    for offset in dict.fromkeys([0, 1, -1, *(gap for gap, _ in gaps.most_common(1))]):
        cause = (
            f"have class ids that are off by {abs(offset)}"
            if offset
            else "need no change to their classes"
        )
        yield {each: each + offset for each in sources}, Finding(cause, {"class_offset": offset})
    for name, table, offset, cause in [
        ("coco80", NAMED_MAPS["coco80"], 0, "COCO's classes 0 to 79, not 1 to 90"),
        ("coco80", NAMED_MAPS["coco80"], -1, "COCO's classes 1 to 80, not 1 to 90"),
        ("coco91", NAMED_MAPS["coco91"], 0, "COCO's classes 1 to 90, not 0 to 79"),
        (None, COCO_WITHOUT_GAPS, 0, "COCO's classes 1 to 90, not 1 to 80"),
        (None, dict(enumerate(ids)), 0, "the classes from 0, without the gaps in their ids"),
        (None, dict(enumerate(ids)), -1, "the classes from 1, without the gaps in their ids"),
    ]:
        if all(each + offset in table for each in sources):
            options = ({"class_offset": offset} if offset else {}) | {"class_map": name or table}
            yield (
                {each: table[each + offset] for each in sources},
                Finding(f"number {cause}", options),
            )


def _is_systematic(
    pairs: Pairs, table: Mapping[Id, Id], names: Mapping[Id, str], is_declared: bool, freedom: float
) -> bool:
    """`freedom` is the logarithm of how many such tables there were to choose from."""
    present, labels, changes = pairs.present, Counter[Id](), Counter[Id]()
    moved = Counter[tuple[Id, Id]]()
    for (own, label), count in pairs.counts.items():
        labels[label] += count
        if table[own] != present[own]:
            moved[own, label] = count
            changes[label] += count * ((table[own] == label) - (present[own] == label))
    then = sum(count for (own, label), count in moved.items() if table[own] == label)
    now = sum(count for (own, label), count in moved.items() if present[own] == label)
    total = moved.total()
    if then < max(LEAST_PAIRS, LEAST_AGREEMENT * total) or now > MOST_LEFT_RIGHT * then:
        return False
    if min(changes.values()) <= -LEAST_PAIRS:  # a model that has merged two classes
        return False
    # A class that the ground truth has never heard of is no confusion of the model's.
    unlisted = {own for own, _ in moved if present[own] not in names}
    is_foreign = bool(unlisted) and (is_declared or len(names) == 1)
    detected = set(present.values())
    if is_foreign and all(own in unlisted and table[own] not in detected for own, _ in moved):
        return True
    chance = sum(count * labels[table[own]] for (own, _), count in moved.items()) / (
        total * labels.total()
    )
    return _evidence(then, total, chance) >= LEAST_EVIDENCE + freedom and (
        is_foreign
        or _evidence(then, then + now, WORST_CONFUSION) >= LEAST_EVIDENCE / 2 + freedom / 2
    )


def _mistakes_repeat(pairs: Pairs, votes: Mapping[Id, Counter[Id]]) -> bool:
    """Whether one wrong pair foretells the others of its class, averaged over which pair it is.

    No table is chosen, so this has the power for many classes that are each seen a few times.
    """
    labels = sum(votes.values(), Counter[Id]())
    repeats = right = trials = lucky = 0.0
    for own, each in votes.items():
        others = each.total() - 1
        for label, count in each.items():
            if label != pairs.present[own]:
                share = count / each.total()
                repeats += share * (count - 1)
                right += share * each[pairs.present[own]]
                trials += share * others
                lucky += share * others * labels[label] / labels.total()
    return (
        repeats > LEAST_AGREEMENT * trials
        and right <= MOST_LEFT_RIGHT * repeats
        and _evidence(repeats, trials, lucky / trials) >= LEAST_EVIDENCE
        and _evidence(repeats, repeats + right, WORST_CONFUSION) >= LEAST_EVIDENCE / 2
    )


def _evidence(hits: float, trials: float, chance: float) -> float:
    """Minus the logarithm of Chernoff's bound on that many hits or more."""
    if hits <= chance * trials:
        return 0.0
    outcomes = (hits, chance), (trials - hits, 1 - chance)
    return sum(count * math.log(count / (trials * odds)) for count, odds in outcomes if count > 0)


def _of_other_order(
    pairs: Pairs,
    moved: dict[Id, Id],
    majority: dict[Id, Id],
    names: Mapping[Id, str],
    every_class: Collection[Id],
) -> Finding:
    shown = ", ".join(f"{own!r} is {names[label]!r}" for own, label in list(moved.items())[:5])
    are_synonyms = all(pairs.present[own] not in names for own in moved) and pairs.is_named
    if are_synonyms:
        cause = f"call classes by other names (their {shown})"
        return Finding(cause, {"class_map": {own: names[label] for own, label in moved.items()}})
    if len(names) == 1 and len(moved) > 1 and 2 * len(majority) > len(pairs.present):
        ((key, name),) = names.items()
        table = dict.fromkeys(sorted(every_class), name if pairs.is_named else key)
        return Finding("tell apart classes that are one in the ground truth", {"class_map": table})
    cause = f"have their classes in another order (their {shown})"
    table = {own: majority[own] for own in sorted(every_class) if own in majority}
    unseen, spare = set(every_class) - table.keys(), names.keys() - table.values()
    if len(unseen) == len(spare) == 1:
        table[unseen.pop()] = spare.pop()
    if unseen or len(set(table.values())) < len(table):
        return Finding(cause, {})
    return Finding(
        cause,
        {
            "class_map": {own: names[label] for own, label in table.items()}
            if pairs.is_named
            else table
        },
    )
