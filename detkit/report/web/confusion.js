// Which classes are taken for which. It gives what `detection_confusion` gives.

import { countLink } from "detkit/address.js";
import { data } from "detkit/data.js";
import { byId, html, name, replace, row, table, whole } from "detkit/dom.js";
import { UNPAIRED } from "detkit/selection.js";

const MOST_CLASSES = 20;
const MOST_LISTED = 10;

const mixUpFilters = (truth, taken) => ({
  show: "fn",
  why: "wrong class",
  class: truth,
  as: taken,
});

export function drawConfusion({ byClass, mixUps }) {
  const count = data.classes.length;
  const pairs = [...mixUps].map(([cell, times]) => ({
    truth: Math.floor(cell / count),
    taken: cell % count,
    times,
  }));
  const [given, received] = [new Int32Array(count), new Int32Array(count)];
  for (const { truth, taken, times } of pairs) {
    given[truth] += times;
    received[taken] += times;
  }
  const errors = (label) => byClass.fp[label] + byClass.fn[label];
  const used = [...data.classes.keys()].filter((label) => byClass.tp[label] + errors(label));
  const labels = used
    .toSorted((a, b) => given[b] + received[b] - given[a] - received[a] || errors(b) - errors(a))
    .slice(0, MOST_CLASSES)
    .sort((a, b) => a - b);

  const cell = (times, total, filters) => {
    const attributes = {
      class: filters.show === "tp" ? "tp" : undefined,
      style: { "--share": `${100 * Math.sqrt(times / total)}%` },
    };
    return times ? html("td", attributes, countLink(times, filters)) : "";
  };
  const rows = labels.map((truth) => {
    const objects = byClass.tp[truth] + byClass.fn[truth];
    const cells = labels.map((taken) =>
      taken === truth
        ? cell(byClass.tp[truth], objects, { show: "tp", class: truth })
        : cell(mixUps.get(truth * count + taken) ?? 0, objects, mixUpFilters(truth, taken)),
    );
    const unpaired = cell(byClass.fn[truth] - given[truth], objects, {
      show: "fn",
      why: UNPAIRED,
      class: truth,
    });
    return row([name(data.classes[truth]), ...cells, unpaired]);
  });
  const background = labels.map((taken) => {
    const boxes = byClass.tp[taken] + byClass.fp[taken];
    return cell(byClass.fp[taken] - received[taken], boxes, {
      show: "fp",
      why: UNPAIRED,
      class: taken,
    });
  });
  const headings = [...labels.map((label) => data.classes[label]), "(nothing)"].map(name);
  replace(
    "confusion",
    table(["true class", ...headings], [...rows, row(["(no object)", ...background, ""])]),
  );
  const some = `These are the ${MOST_CLASSES} of ${whole(used.length)} classes that are mixed up most often.`;
  byId("confusion-note").textContent =
    `A row is an object's class, and a column is what it was taken for. ${used.length > labels.length ? some : ""}`;

  const listed = pairs
    .sort((a, b) => b.times - a.times || a.truth - b.truth || a.taken - b.taken)
    .slice(0, MOST_LISTED)
    .map(({ truth, taken, times }) => {
      const heading = [name(data.classes[truth]), " taken for ", name(data.classes[taken])];
      return row([heading, countLink(times, mixUpFilters(truth, taken))]);
    });
  replace(
    "mix-ups",
    listed.length ? table(["classes", "objects"], listed) : "No classes are mixed up.",
  );
}
