"""Print the table of docs/performance.md: `python bench/run.py [SUITE ...]`."""

import importlib
import sys
import warnings

SUITES = [
    "boxes",
    "suppression",
    "decoding",
    "heads",
    "scoring",
    "protocols",
    "decisions",
    "files",
    "labels",
]

if __name__ == "__main__":
    print("| Work | detkit | Fastest peer | Its time / detkit's | Next peers |")
    print("| --- | ---: | --- | ---: | --- |")
    for suite in sys.argv[1:] or SUITES:
        module = importlib.import_module(suite)
        with warnings.catch_warnings(action="ignore"):  # the peers' own
            module.main()
