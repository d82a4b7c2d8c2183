"""Print the table of docs/performance.md: `python bench/run.py [SUITE ...]`."""

import importlib
import sys
import warnings

SUITES = ["boxes", "suppression", "decoding", "heads", "scoring"]

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' own
    print("| Work | detkit | Fastest peer | Its time / detkit's | Next peers |")
    print("| --- | ---: | --- | ---: | --- |")
    for suite in sys.argv[1:] or SUITES:
        importlib.import_module(suite).main()
