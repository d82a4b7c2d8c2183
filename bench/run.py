"""Print rows of the speed table: `python bench/run.py [--save] [SUITE or WORDS OF A ROW ...]`.

With `--save`, they replace those in the docs.
"""

import compileall
import importlib
import sys
import warnings
from pathlib import Path

import detkit
import publishing
from harness import HEADER, measure

SECTIONS = {
    "Boxes and NMS": ("boxes", "suppression"),
    "Post-processing": ("decoding", "fresh_tensors", "heads", "helpers"),
    "Scoring": ("scoring", "protocols", "more_protocols", "torchmetrics_drop_in", "in_memory"),
    "Decisions and errors": ("decisions", "calibration", "label_checks", "checks"),
    "Files": ("files",),
    "Label maps and classifiers": ("labels", "panoptic"),
    "Commands and models": ("commands", "models"),
}


def main(words, saves):
    compileall.compile_dir(Path(detkit.__file__).parent, quiet=1)  # as pip has done for the peers
    rows = [
        (section, suite, row)
        for section, suites in SECTIONS.items()
        for suite in suites
        for row in importlib.import_module(suite).ROWS
    ]
    print(HEADER)
    for _, suite, row in rows:
        if any(word == suite or word in row.work for word in words or [""]):
            with warnings.catch_warnings(action="ignore"):  # the peers' own
                line = measure(row)
            print(line, flush=True)
            if saves:  # at once, so that a run that is cut short keeps its rows
                publishing.save_row(line, [(section, each.work) for section, _, each in rows])
    if saves:
        publishing.save_summary()


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--save"], "--save" in sys.argv)
