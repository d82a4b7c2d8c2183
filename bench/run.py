"""Print the table of docs/performance.md: `python bench/run.py [SUITE or WORDS OF A ROW ...]`."""

import compileall
import importlib
import sys
import warnings
from pathlib import Path

import detkit
from harness import HEADER, measure

SUITES = (
    "boxes",
    "suppression",
    "decoding",
    "heads",
    "helpers",
    "scoring",
    "protocols",
    "more_protocols",
    "torchmetrics_drop_in",
    "in_memory",
    "decisions",
    "files",
    "labels",
    "panoptic",
    "commands",
    "models",
    "label_checks",
    "calibration",
    "checks",
)

if __name__ == "__main__":
    compileall.compile_dir(Path(detkit.__file__).parent, quiet=1)  # as pip has done for the peers
    print(HEADER)
    for suite in map(importlib.import_module, SUITES):
        for row in suite.ROWS:
            if any(word == suite.__name__ or word in row.work for word in sys.argv[1:] or [""]):
                with warnings.catch_warnings(action="ignore"):  # the peers' own
                    print(measure(row), flush=True)
