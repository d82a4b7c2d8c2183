// The table of classes.

import { countLink, galleryLink } from "detkit/address.js";
import { data } from "detkit/data.js";
import { bar, byId, counted, html, name, rate, row, whole } from "detkit/dom.js";

const FIRST_ROWS = 30;
const view = { column: "objects", sign: -1, showsAll: false, isPrinting: false };
const collator = new Intl.Collator("en", { numeric: true });
let shown;

const countColumn = (show) => ({
  value: (each) => each[show],
  cell: (count, each) => countLink(count, { class: each.label, show }),
});
const rateColumn = (value) => ({ value, cell: rate });
const apOf = (model, each, metric = "AP") => model.classMetrics[metric][each.label] ?? Number.NaN;

function changeCell(change, each) {
  const verdict = shown.model.classVerdicts[each.label];
  const text = (change > 0 ? "+" : "") + rate(change);
  return ["better", "worse"].includes(verdict) ? html("strong", null, `${text} ${verdict}`) : text;
}

const COLUMNS = {
  class: {
    value: (each) => data.classes[each.label],
    cell: (text, each) => galleryLink({ class: each.label }, name(text)),
  },
  objects: {
    value: (each) => each.tp + each.fn,
    cell: (count, each) => countLink(count, { class: each.label, show: "objects" }),
  },
  AP: {
    value: (each) => apOf(shown.model, each),
    cell: (value) => html("td", bar(value), rate(value)),
  },
  ...(data.models.length > 1 && {
    "AP change": {
      value: (each) => apOf(shown.model, each) - apOf(data.models[0], each),
      cell: changeCell,
    },
  }),
  found: countColumn("tp"),
  missed: countColumn("fn"),
  wrong: countColumn("fp"),
  recall: rateColumn((each) => each.recall),
  precision: rateColumn((each) => each.precision),
  F1: rateColumn((each) => each.f1),
  ...(data.models[0].classMetrics.AP50 && {
    AP50: rateColumn((each) => apOf(shown.model, each, "AP50")),
  }),
};

/** Undefined values go last either way. */
function inOrder(a, b) {
  const [first, second] = [a, b].map(COLUMNS[view.column].value);
  if (typeof first === "string") return view.sign * collator.compare(first, second);
  return Number.isNaN(first) - Number.isNaN(second) || view.sign * (first - second) || 0;
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export function drawClasses(counts = shown) {
  shown = counts;
  const [search, least] = [
    folded(byId("class-search").value.trim()),
    Number(byId("class-least").value),
  ];
  const all = data.classes.map((_, label) => ({ label, ...counts.byClass.of(label) }));
  const used = all.filter((each) => each.tp + each.fp + each.fn);
  const fitting = used
    .filter(
      (each) =>
        each.tp + each.fn >= least &&
        (!search || folded(data.classes[each.label]).includes(search)),
    )
    .sort(inOrder);
  const listed = view.showsAll || view.isPrinting ? fitting : fitting.slice(0, FIRST_ROWS);
  const cells = (each) =>
    Object.values(COLUMNS).map((column) => column.cell(column.value(each), each));
  byId("classes").tBodies[0].replaceChildren(...listed.map((each) => row(cells(each))));
  for (const heading of byId("classes").tHead.rows[0].cells) {
    heading.ariaSort =
      heading.textContent === view.column ? (view.sign > 0 ? "ascending" : "descending") : null;
  }
  const unused = all.length - used.length;
  const rest = unused
    ? ` ${whole(unused)} more have no objects and no boxes above the threshold.`
    : "";
  byId("classes-note").textContent =
    `${whole(listed.length)} of ${counted(used.length, "class", "classes")}.${rest}`;
  byId("all-classes").hidden = listed.length === fitting.length;
}

function change(changes) {
  Object.assign(view, changes);
  drawClasses();
}

export function connectClasses() {
  const headings = Object.keys(COLUMNS).map((column) => {
    const button = html("button", { type: "button" }, column);
    button.onclick = () => change({ column, sign: view.column === column ? -view.sign : 1 });
    return html("th", { scope: "col" }, button);
  });
  byId("classes").append(html("thead", null, html("tr", null, headings)), html("tbody"));
  byId("class-filters").oninput = () => drawClasses();
  byId("all-classes").onclick = () => change({ showsAll: true });
  addEventListener("beforeprint", () => change({ isPrinting: true }));
  addEventListener("afterprint", () => change({ isPrinting: false }));
  matchMedia("print").onchange = ({ matches }) => change({ isPrinting: matches });
}
