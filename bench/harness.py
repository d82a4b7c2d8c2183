"""Measure one row: check that the rivals give detkit's answer, race them, and weigh detkit."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from detkit._core.text import duration
from detkit._core.timer import race

SHARED = Path(os.environ.get("DETKIT_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))
SEED = int(os.environ.get("DETKIT_BENCH_SEED", "2027"))
SECONDS = 0.3  # for each rival
HEADER = (
    "| Work | Size | detkit | Peak memory | Growth | Fastest peer | Its time / detkit's |\n"
    "| --- | --- | --- | ---: | ---: | --- | --- |"
)


class Race(NamedTuple):
    ours: Callable
    peers: dict
    same: Callable | None = None
    """Compares our answer with a peer's. Without it, the rivals are baselines: other work."""
    calls: int = 1
    """How many inputs each rival goes through."""


class Row(NamedTuple):
    work: str
    make: Callable[[int], Race]
    sizes: tuple[int, ...]
    unit: str
    is_real: bool = False


class Process:
    """A whole Python program as a rival. Its answer is what it prints."""

    def __init__(self, code):
        peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
        self.command, self.peak = [sys.executable, "-c", peak + code], None

    def __call__(self):
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # as detkit sets for itself
        run = subprocess.run(
            self.command, env=environment, capture_output=True, text=True, check=True
        )
        printed, _, status = run.stdout.rpartition("Name:\t")
        self.peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
        return printed


def command(*arguments):
    listed = ["detkit", *map(str, arguments)]
    return Process(f"import sys; sys.argv = {listed!r}; from detkit.cli import main; main()")


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def new_folder():
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def _timed(rival):
    start = time.perf_counter()
    return rival(), time.perf_counter() - start


def _run(contest):
    """Our time, and the fastest peer's name and time, and whether it gives our answer."""
    expected, first, agrees = contest.ours(), {}, {}
    for name, peer in contest.peers.items():
        answer, first[name] = _timed(peer)
        agrees[name] = contest.same is None or contest.same(expected, answer)
        del answer
        first[name] = _timed(peer)[1] if first[name] < 5 else first[name]
    del expected
    # Those far behind need no race, and one call says enough about a very slow one.
    near = {
        name: contest.peers[name]
        for name, t in first.items()
        if t < min(3 * min(first.values()), 5)
    }
    times = first | race({"detkit": contest.ours, **near}, SECONDS)
    ours, fastest = times.pop("detkit"), min(times, key=times.get)
    return ours, fastest, times[fastest], agrees[fastest]


def _peak(rival):
    """What a function allocates, or all that a process holds."""
    if isinstance(rival, Process):
        return rival.peak
    tracemalloc.start()
    rival()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _megabytes(size):
    return f"{size / 2**20:,.{1 if size < 2**20 * 10 else 0}f} MB"


def measure(row):
    if row.is_real and not SHARED.is_dir():
        return f"| {row.work} | skipped: set DETKIT_TEST_DATA | | | | | |"
    times, names, ratios, growth = [], [], [], ""
    with contextlib.redirect_stdout(io.StringIO()):
        for size in row.sizes:
            contest = row.make(size)
            ours, fastest, theirs, agrees = _run(contest)
            times.append(duration(ours / contest.calls))
            names.append(fastest if contest.same else f"({fastest})")
            ratio = (
                f"{theirs / ours:.{2 if theirs < 2 * ours else 1 if theirs < 20 * ours else 0}f}x"
                + "†" * (not agrees)
            )
            ratios.append(f"**{ratio}**" if contest.same and theirs < 2 * ours else ratio)
        peak = _megabytes(_peak(contest.ours))
        if contest.same and isinstance(peer := contest.peers[fastest], Process):
            peak += f" (peer {_megabytes(peer.peak)})"
        if len(row.sizes) > 1 and size >= 10:
            tenth = row.make(size // 10)
            tenth.ours()
            growth = (
                f"{ours / contest.calls / (race({0: tenth.ours}, SECONDS)[0] / tenth.calls):.1f}"
            )
    sizes = f"{' / '.join(f'{size:,}' for size in row.sizes)} {row.unit}"
    cells = (
        row.work,
        sizes,
        " / ".join(times),
        peak,
        growth,
        " / ".join(names if len(set(names)) > 1 else names[:1]),
        " / ".join(ratios),
    )
    return f"| {' | '.join(cells)} |"
