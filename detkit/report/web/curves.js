// Precision against recall, and both against the threshold.

import { placeIn, state } from "detkit/address.js";
import { countsAt, curveOf } from "detkit/counting.js";
import { data } from "detkit/data.js";
import { html, name, replace, svg } from "detkit/dom.js";

const COLORS = [
  "#1f83d6",
  "#e8820c",
  "#12a36f",
  "#cc6fb0",
  "#8c7ae6",
  "#a6761d",
  "#e0483e",
  "#8a949e",
];
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [420, 300, 44, 404, 10, 260];
const FINEST = 0.002; // of an axis: a smaller step could not be seen
const kept = { label: null, curves: [] };

/** The points at which a curve has visibly moved. */
function thinned(model, label) {
  const curve = curveOf(model, label);
  const range = [Math.min(0, curve.score.at(-1) ?? 0), Math.max(1, curve.score[0] ?? 1)];
  const points = [];
  for (let point = 0; point < curve.length; point++) {
    const counts = curve.at(point);
    if (!(counts.tp + counts.fp)) continue;
    const last = points.at(-1);
    const moved =
      !last ||
      point === curve.length - 1 ||
      Math.abs(counts.precision - last.precision) > FINEST ||
      counts.recall - last.recall > FINEST ||
      last.score - curve.score[point] > FINEST * (range[1] - range[0]);
    if (moved) points.push({ ...counts, score: curve.score[point] });
  }
  return { points, range };
}

/** Each line has a name, its points as [x, y], and the point to mark. */
function plot(title, [xName, yName], [least, most], lines) {
  const across = (x) =>
    LEFT + (RIGHT - LEFT) * Math.min(Math.max((x / 2 - least / 2) / (most / 2 - least / 2), 0), 1);
  const up = (y) => BOTTOM + (TOP - BOTTOM) * y;
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const grid = [0, 0.2, 0.4, 0.6, 0.8, 1].map((share) => {
    const x = least * (1 - share) + most * share;
    return [
      svg("path", {
        class: "grid",
        d: `M${LEFT} ${up(share)}H${RIGHT}M${across(x)} ${TOP}V${BOTTOM}`,
      }),
      text(LEFT - 6, up(share) + 4, "end", String(share)),
      text(across(x), BOTTOM + 16, "middle", String(Number(x.toPrecision(3)))),
    ];
  });
  const isDefined = (point) => point.every(Number.isFinite);
  const drawn = lines.map(({ points, mark }, at) => {
    const path = points
      .filter(isDefined)
      .map(([x, y]) => `${across(x).toFixed(1)},${up(y).toFixed(1)}`);
    return svg(
      "g",
      { style: { "--color": COLORS[at] } },
      svg("polyline", { class: "line", points: path.join(" ") }),
      isDefined(mark) &&
        svg("circle", { class: "mark", cx: across(mark[0]), cy: up(mark[1]), r: 4.5 }),
    );
  });
  const axes = [
    text((LEFT + RIGHT) / 2, HEIGHT - 6, "middle", xName),
    svg(
      "g",
      { transform: `translate(12 ${(TOP + BOTTOM) / 2}) rotate(-90)` },
      text(0, 0, "middle", yName),
    ),
  ];
  const key = (line, at) =>
    html("span", { class: "swatch", style: { "--color": COLORS[at] } }, name(line.name));
  return html(
    "figure",
    null,
    html(
      "figcaption",
      { class: "legend" },
      html("strong", null, title),
      lines.length > 1 && lines.map(key),
    ),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
      grid,
      axes,
      drawn,
    ),
  );
}

export function drawCurves({ model, threshold }) {
  const label = placeIn(data.classes, state.class);
  if (kept.label !== label)
    Object.assign(kept, { label, curves: data.models.map((each) => thinned(each, label)) });
  const now = data.models.map((each) => {
    const counts = countsAt(each, threshold);
    return label < 0 ? counts.total : counts.byClass.of(label);
  });
  const byModel = data.models.map((each, at) => ({
    name: each.name,
    points: kept.curves[at].points.map((point) => [point.recall, point.precision]),
    mark: [now[at].recall, now[at].precision],
  }));
  const chosen = data.models.indexOf(model);
  const byRate = Object.entries({ precision: "precision", recall: "recall", f1: "F1" }).map(
    ([key, title]) => ({
      name: title,
      points: kept.curves[chosen].points.map((point) => [point.score, point[key]]),
      mark: [threshold, now[chosen][key]],
    }),
  );
  replace(
    "curves",
    plot("Precision against recall", ["recall", "precision"], [0, 1], byModel),
    plot("By threshold", ["score threshold", ""], kept.curves[chosen].range, byRate),
  );
  const subject = label < 0 ? "all classes together" : name(data.classes[label]);
  replace(
    "curves-note",
    "For ",
    subject,
    ", as the gallery's filter says. The dots mark the threshold.",
  );
}
