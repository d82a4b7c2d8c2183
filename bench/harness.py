"""One row of the benchmark: check that every rival gives detkit's answer, then race them."""

import contextlib
import io
import os
from pathlib import Path

from detkit._core.timer import race
from detkit.report.text import duration

SHARED = Path(os.environ.get("DETKIT_TEST_DATA", Path(__file__).resolve().parents[2] / "shared"))


def row(work, ours, peers, same, seconds=0.5):
    """`same(ours, theirs)` compares answers. A peer that fails it is named, and still timed."""
    with contextlib.redirect_stdout(io.StringIO()):
        expected = ours()
        differing = [name for name, peer in peers.items() if not same(expected, peer())]
        del expected
        times = race({"detkit": ours, **peers}, seconds)
    report(work, times, differing)


def report(work, times, differing=()):
    ours = times.pop("detkit")
    fastest, *others = sorted(times, key=times.get)
    rest = ", ".join(f"{name} {times[name] / ours:.1f}x" for name in others[:2])
    note = f" (other answer: {', '.join(differing)})" if differing else ""
    cells = work, duration(ours), fastest, f"**{times[fastest] / ours:.1f}x**", rest + note
    print("|", " | ".join(cells), "|", flush=True)


def has_real_data(work):
    if not SHARED.is_dir():
        print(f"| {work} | skipped: set DETKIT_TEST_DATA | | | |")
    return SHARED.is_dir()
