"""Write measured rows to the docs: the whole table, and from it the speed page's rows and plot."""

import re
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from harness import HEADER

DOCS = Path(__file__).resolve().parents[1] / "docs"
TABLE, PAGE, PLOT = DOCS / "performance-table.md", DOCS / "performance.md", DOCS / "speed.png"
INTRODUCTION = """# Every measured row

`python bench/run.py --save` writes this file. [The speed page](performance.md) has the method.

- A ratio above 1 means that detkit is faster. **Bold** is under twice the speed of a peer.
- A name in (brackets) is a baseline that does other work, where there is no peer.
- † marks a peer whose answer differs.
- Peak memory is at the largest size. Growth is the time at that size over that at a tenth of it,
  so 10 is linear, or 100 where the size is squared.
"""
HEADLINES = {
    "`nms`": "NMS",
    "`nms` per class, real YOLO11n candidates": "NMS per class, real candidates",
    "`box_iou`": "IoU matrix",
    "`postprocess` YOLOv8, crowd, score 0.25": "YOLOv8 `postprocess`, crowd, score 0.25",
    "`postprocess` YOLOv8, crowd, multi-label at 0.001": "YOLOv8 `postprocess`, crowd, score 0.001",
    "`evaluate` in memory": "COCO mAP in memory",
    "`evaluate` from JSON": "COCO mAP from JSON",
    "`evaluate` segm from JSON": "Mask mAP from JSON",
    "`compat` from JSON": "In place of pycocotools",
    "`Evaluator`, tables of 32 images": "mAP a batch at a time",
    "`detkit eval`": "The command `detkit eval`",
    "`compare` and `compare_results`, 1,000 draws": "Comparing two models",
}
"""The rows that users choose by, and their plain names."""


class Measured(NamedTuple):
    work: str
    sizes: str
    times: str
    memory: str
    growth: str
    peers: str
    ratios: str

    @classmethod
    def of(cls, line):
        return cls(*(cell.strip() for cell in line.split("|")[1:-1]))

    @property
    def speedups(self):
        return [float(each) for each in re.findall(r"[\d.]+", self.ratios)]


def saved_lines():
    lines = TABLE.read_text("utf-8").splitlines() if TABLE.exists() else []
    rows = [line for line in lines if line.startswith("|") and line not in HEADER]
    return {Measured.of(line).work: line for line in rows}


def save_row(line, order):
    """`order` has the section and the name of every row. Rows that it lacks are dropped."""
    lines = saved_lines() | {Measured.of(line).work: line}
    parts = [INTRODUCTION]
    for section, rows in groupby(order, key=lambda row: row[0]):
        body = "".join(f"{lines[work]}\n" for _, work in rows if work in lines)
        parts.append(f"## {section}\n\n{HEADER}\n{body}")
    TABLE.write_text("\n".join(parts), "utf-8")


def summary_tables():
    """The speed page's tables, by the name of their place in it."""
    rows = {work: Measured.of(line) for work, line in saved_lines().items()}
    with_peer = [row for row in rows.values() if row.speedups and not row.peers.startswith("(")]
    return {
        "headlines": _table(rows[work]._replace(work=name) for work, name in HEADLINES.items()),
        "lost": _table(row for row in with_peer if row.speedups[-1] < 1),
        "lost when small": _table(
            row for row in with_peer if min(row.speedups) < 1 <= row.speedups[-1]
        ),
    }


def _table(rows):
    lines = ["| Work | Size | detkit | Fastest peer | Its time / detkit's |", "| --- " * 5 + "|"]
    for row in rows:
        lines.append(f"| {row.work} | {row.sizes} | {row.times} | {row.peers} | {row.ratios} |")
    return "\n".join(lines)


def save_summary():
    text = PAGE.read_text("utf-8")
    for name, table in summary_tables().items():
        before, mark, rest = text.partition(f"<!-- {name} -->\n")
        text = f"{before}{mark}\n{table}\n\n{rest[rest.index('<!-- end -->') :]}"
    PAGE.write_text(text, "utf-8")
    _save_plot([Measured.of(saved_lines()[work]) for work in HEADLINES])


def _save_plot(rows):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 4.8), layout="constrained")
    ax = figure.subplots()
    labels = [
        f"{HEADLINES[row.work].replace('`', '')}, {row.sizes.split(' / ')[-1]}" for row in rows
    ]
    gains = [row.speedups[-1] - 1 for row in rows]
    bars = ax.barh(labels, gains, left=1, color="#2a6fbb", height=0.7, log=True)
    notes = [f"{row.speedups[-1]:.3g}x  {row.peers.split(' / ')[-1]}" for row in rows]
    ax.bar_label(bars, notes, padding=4, fontsize=9)
    ticks = [1, 2, 5, 10, 20, 50, 100]
    ax.set_xticks(ticks, [f"{each}x" for each in ticks])
    ax.set(xlabel="Speed against the fastest peer (log scale)", xlim=(None, 4 * max(gains)))
    ax.minorticks_off()
    ax.margins(y=0.02)
    ax.invert_yaxis()
    ax.tick_params(axis="y", length=0, labelsize=9)
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(PLOT, dpi=110)
