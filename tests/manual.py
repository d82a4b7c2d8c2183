"""Read and run the examples in the docs.

`pycon` and `console` blocks show their output, where `...` stands for what is left out. `sh` blocks
only have to succeed.
"""

import doctest
import os
import re
import shlex

import numpy as np

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^```(pycon|console|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def commands(language, code):
    """The words of each command, and the output that the page shows."""
    code = code.replace("\\\n", "")
    if language == "sh":
        lines = [(line, "...") for line in code.splitlines() if line.startswith("detkit ")]
    else:
        lines = [part.partition("\n")[::2] for part in re.split(r"^\$ ", code, flags=re.M)[1:]]
    return [(shlex.split(line, comments=True), shown) for line, shown in lines]


def run_examples(page, cli):
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "pycon":
            names = run_python(code, names, page)
        else:
            for words, shown in commands(language, code):
                run_command(words, shown, cli)


def run_python(code, names, page):
    test, report = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0), []
    runner = doctest.DocTestRunner(verbose=False, optionflags=FLAGS)
    with np.printoptions(linewidth=75):  # importing Ultralytics changes how arrays print
        outcome = runner.run(test, out=report.append, clear_globs=False)
    assert not outcome.failed, "".join(report)
    return test.globs


def run_command(words, shown, cli):
    if words[0] == "cd":
        os.chdir(words[1])
        return
    if words[1] == "bench":  # the times, and which peers are installed, differ by machine
        words, shown = [*words, "--seconds", "0.001"], "..."
    outcome = cli(*words[1:])
    status = 2 if shown.startswith("Error:") else 1 if re.search("^Gate failed", shown, re.M) else 0
    assert outcome.status == status, outcome.err
    printed = outcome.err[outcome.err.index("Error:") :] if status == 2 else outcome.out
    assert doctest.OutputChecker().check_output(shown, printed, FLAGS), f"{words}\n{printed}"
