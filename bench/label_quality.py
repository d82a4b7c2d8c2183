"""Print the tables of docs/reference/label-issues.md: how well planted faults in labels are found.

python bench/label_quality.py [design]
"""

import sys
import warnings
from collections import defaultdict
from functools import partial

import numpy as np

from harness import SHARED
from label_peers import of_cleanlab, of_detkit, of_hotcoco
from planted_faults import KINDS, RECALLS, faults_hit, plant, precisions, voc, yolact

DESIGN = {
    "YOLACT base": (partial(yolact, model="base"), range(10)),
    "VOC, first half": (partial(voc, first=0, stop=2476), range(2)),
}
HELD_OUT = {
    "YOLACT ResNet-50": (partial(yolact, model="resnet50"), range(200, 210)),
    "YOLACT Darknet-53": (partial(yolact, model="darknet53"), range(210, 220)),
    "VOC, second half": (partial(voc, first=2476, stop=4952), range(220, 225)),
}
CLEANLAB_SETTINGS = (0.95, 0.5), (0.8, 0.8), (0.5, 0.5), (0.3, 0.3)  # the first is its default
PEERS = "hotcoco", "cleanlab"


def curves(truth, found, seeds, peers=PEERS):
    """By kind and library, the mean precision at each recall, with the library's best setting."""
    runs = defaultdict(list)
    for seed in seeds:
        planted = plant(truth, seed)
        lists = {"detkit": [of_detkit(planted.truth, found)]}
        if "hotcoco" in peers:
            lists["hotcoco"] = [of_hotcoco(planted.truth, found)]
        if "cleanlab" in peers:
            lists["cleanlab"] = list(of_cleanlab(planted.truth, found, CLEANLAB_SETTINGS))
        for name, settings in lists.items():
            by_setting = np.array([list(judged(planted, found, *each)) for each in settings])
            for place, kind in enumerate(("all", *KINDS)):
                runs[kind, name].append(by_setting[:, place])
    return {key: np.mean(each, axis=0).max(axis=0) for key, each in runs.items()}


def judged(planted, found, kinds, truth_rows, found_rows):
    """The precisions over all kinds, then of each."""
    hits = faults_hit(planted, found, truth_rows, found_rows)
    # The peers do not know VOC's difficult objects, so naming one is not held against them.
    counts = ~np.append(planted.truth.ignore, False)[truth_rows]
    yield precisions(hits[counts], np.ones(len(planted.kinds), bool))
    for kind in KINDS:
        yield precisions(hits[counts & (kinds == kind)], planted.kinds == kind)


def default_list(truth, found, seeds):
    """Its length, precision and recall, and the share of its hits that have the right kind."""
    runs = []
    for seed in seeds:
        planted = plant(truth, seed)
        kinds, *rows = of_detkit(planted.truth, found, None)
        hits = faults_hit(planted, found, *rows)
        right, named = len(set(hits[hits >= 0])), (planted.kinds[hits] == kinds)[hits >= 0]
        runs.append([len(hits), right / len(hits), right / len(planted.kinds), named.mean()])
    return np.mean(runs, axis=0)


def main(sets):
    print("| Data | Faults | detkit | hotcoco | cleanlab |\n| --- | --- | --- | --- | --- |")
    notes = []
    for data, (load, seeds) in sets.items():
        tables = load(SHARED)
        measured = curves(*tables, seeds)
        for kind in ("all", *KINDS):
            ours, *theirs = (measured[kind, name] for name in ("detkit", *PEERS))
            cells = (
                " / ".join(f"{p:.2f}" if p else "-" for p in each[[4, 9, 14]]) if each.any() else ""
                for each in (ours, *theirs)
            )
            print(f"| {data} | {kind} | {' | '.join(cells)} |", flush=True)
            notes += [
                f"Lost: {data}, {kind}, recall {recall:.2f}: {own:.3f} against {name}'s {peer:.3f}"
                for name, each in zip(PEERS, theirs, strict=True)
                for recall, own, peer in zip(RECALLS, ours, each, strict=True)
                if own < peer
            ]
        length, precision, recall, named = default_list(*tables, seeds)
        notes.append(
            f"Default list: {data}, {len(tables[0]):,} labels: {length:.0f} entries "
            f"({len(of_detkit(*tables, None)[0])} with nothing planted), precision "
            f"{precision:.2f}, recall {recall:.2f}, right kind {named:.2f}"
        )
    print("", *sorted(notes), sep="\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):  # the peers' own
        main(DESIGN if sys.argv[1:] == ["design"] else HELD_OUT)
