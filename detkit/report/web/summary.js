// The verdict in words, and the small tables of counts.

import { countLink, galleryLink, link } from "detkit/address.js";
import { countsAt } from "detkit/counting.js";
import { data } from "detkit/data.js";
import {
  bar,
  byId,
  counted,
  html,
  name,
  percent,
  rate,
  replace,
  row,
  table,
  whole,
} from "detkit/dom.js";

const MOST_LISTED = 10;
const COUNT_HEADINGS = ["found", "missed", "wrong", "recall", "precision"];
const TILES = {
  tp: ["Found", "true positives (TP)"],
  fn: ["Missed", "false negatives (FN)"],
  fp: ["Wrong boxes", "false positives (FP)"],
  recall: ["Recall", "share of objects found"],
  precision: ["Precision", "share of boxes that are right"],
  f1: ["F1", "the balance of those two"],
};

export function countCells(counts, filters) {
  const links = ["tp", "fn", "fp"].map((show) => countLink(counts[show], { ...filters, show }));
  return [...links, rate(counts.recall), rate(counts.precision)];
}

function mainReason({ reasons, kinds }) {
  const causes = [
    ...data.reasons.map((why, at) => ({ why, show: "fn", count: reasons[at] })),
    ...data.kinds.map((why, at) => ({ why, show: "fp", count: kinds[at] })),
  ];
  const { why, show, count } = causes.reduce((most, each) =>
    each.count > most.count ? each : most,
  );
  if (!count) return "";
  const what = show === "fn" ? counted(count, "object") : counted(count, "box", "boxes");
  return [
    " The commonest error: ",
    galleryLink({ show, why }, `${what} ${data.meanings[why]}`),
    ".",
  ];
}

function inWords(counts) {
  const { tp, fp, fn, precision, recall } = counts.total;
  const subject = data.models.length > 1 ? name(counts.model.name) : "the model";
  const found = [" finds ", html("strong", null, `${percent(recall)} of the objects`)];
  const right = [html("strong", null, `${percent(precision)} of its boxes`), " are right."];
  return [
    `At a score above ${counts.threshold ?? "each class's threshold"}, `,
    subject,
    tp + fn ? found : " has no objects to find",
    tp + fp ? [", and ", right] : ", and draws no boxes.",
    mainReason(counts),
  ];
}

function overAllScores({ model, byClass }) {
  if (model.AP === null) return "There is no object to find, so there is no AP.";
  const interval = model.interval ? ` (95% interval ${model.interval.map(rate).join(" to ")})` : "";
  const weakest = model.weakest.map((label, at) => [
    at ? ", " : " Clearly weakest: ",
    galleryLink({ class: label }, name(data.classes[label])),
    ` (AP ${rate(model.classMetrics.AP[label])} on ${counted(byClass.tp[label] + byClass.fn[label], "object")})`,
    at === model.weakest.length - 1 && ".",
  ]);
  const meaning = "Over all thresholds and classes, its average precision (mAP) is ";
  return [
    meaning,
    html("strong", null, `AP ${rate(model.AP)}`),
    `${interval}, where 1 is perfect.`,
    weakest,
  ];
}

function drawTiles({ total }) {
  const tile = ([key, [title, meaning]]) => {
    const value = ["tp", "fp", "fn"].includes(key)
      ? countLink(total[key], { show: key })
      : rate(total[key]);
    const definition = html(
      "dd",
      null,
      html("span", { id: key }, value),
      html("small", null, meaning),
    );
    return html("div", null, html("dt", null, title), definition);
  };
  replace("counts", Object.entries(TILES).map(tile));
}

function causeRows(causes, counts, show, more = () => []) {
  const total = counts.reduce((sum, count) => sum + count, 0);
  return causes.map((why, at) => {
    const heading = [why, html("span", { class: "meaning" }, data.meanings[why])];
    return row(
      [heading, countLink(counts[at], { show, why }), ...more(why)],
      bar(counts[at] / total),
    );
  });
}

function drawCauses({ model, reasons, kinds }) {
  replace("reasons", table(["reason", "objects"], causeRows(data.reasons, reasons, "fn")));
  const cost = (why) => [rate(model.costs[why])];
  replace("kinds", table(["kind", "boxes", "AP cost"], causeRows(data.kinds, kinds, "fp", cost)));
  const issues = model.issueKinds.map(
    (_, kind) => model.issues.kind.filter((each) => each === kind).length,
  );
  const rows = model.issueKinds.map((why, at) =>
    row([why, countLink(issues[at], { show: "labels", why })]),
  );
  replace(
    "issues",
    rows.length
      ? table(["suspected", "labels"], rows)
      : html("p", null, "The model points to none."),
    html(
      "p",
      { class: "quiet" },
      "Where the model and the labels disagree most clearly, at any threshold.",
    ),
  );
}

function drawGroups({ model, bySize, byImage }) {
  byId("sizes-section").hidden = data.objects.size[0] < 0;
  const sizes = data.sizes.map((size, at) =>
    row([size, ...countCells(bySize.of(at + 1), { size })]),
  );
  replace("sizes", table(["size", ...COUNT_HEADINGS], sizes));

  byId("slices-section").hidden = !data.slices.length;
  const slices = data.slices.map((each, slice) => {
    const counts = countCells(byImage.over(each.images), { slice });
    return row([
      galleryLink({ slice }, name(each.name)),
      whole(each.images.length),
      rate(model.sliceAP[slice]),
      ...counts,
    ]);
  });
  replace("slices", table(["slice", "images", "AP", ...COUNT_HEADINGS], slices));

  const errors = (image) => byImage.fp[image] + byImage.fn[image];
  const worst = [...data.imageNames.keys()].filter(errors).sort((a, b) => errors(b) - errors(a));
  const images = worst.slice(0, MOST_LISTED).map((photo) => {
    const counts = ["tp", "fn", "fp"].map((outcome) => whole(byImage[outcome][photo]));
    return row([link({ photo, box: "" }, null, name(data.imageNames[photo])), ...counts]);
  });
  replace(
    "worst",
    images.length ? table(["image", ...COUNT_HEADINGS.slice(0, 3)], images) : "None has any.",
  );
}

function drawModels(threshold) {
  const baseline = countsAt(data.models[0], threshold).reason;
  const rows = data.models.map((each, model) => {
    const { reason, total } = countsAt(each, threshold);
    const changes = { lost: 0, gained: 0 };
    reason.forEach((why, object) => {
      if (why < 0 !== baseline[object] < 0) changes[why < 0 ? "gained" : "lost"]++;
    });
    const changed = Object.entries(changes).map(([show, count]) =>
      model ? countLink(count, { model, show }) : "-",
    );
    return row([
      link({ model }, null, name(each.name)),
      rate(each.AP),
      ...changed,
      ...countCells(total, { model }),
    ]);
  });
  replace("models", table(["model", "AP", "lost", "gained", ...COUNT_HEADINGS], rows));
}

export function drawSummary(counts) {
  replace("verdict", html("p", null, inWords(counts)), html("p", null, overAllScores(counts)));
  drawTiles(counts);
  drawCauses(counts);
  drawGroups(counts);
  if (data.models.length > 1) drawModels(counts.threshold);
}
