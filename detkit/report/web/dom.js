// Elements and numbers. Text only ever becomes text nodes, so that no name can be markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === "style") for (const each of Object.entries(value)) node.style.setProperty(...each);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function replace(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), null, children);
}

/** A user's text, which must not turn the direction of the words around it. */
export const name = (text) => html("bdi", null, text);

const WHOLE = new Intl.NumberFormat("en-US");
export const whole = (count) => WHOLE.format(count);
export const counted = (count, noun, plural = `${noun}s`) =>
  `${whole(count)} ${count === 1 ? noun : plural}`;

/** As the command prints it: an exact half, such as 1/16, goes to the even digit. */
export function rate(value) {
  if (!Number.isFinite(value)) return "-";
  const isHalf = Number.isInteger(value * 16) && !Number.isInteger(value * 8);
  return (isHalf ? (2 * Math.round(value * 500)) / 1000 : value).toFixed(3);
}

/** Never 0% or 100% unless it is exactly that. */
export function percent(share) {
  if (share > 0 && share < 0.005) return "under 1%";
  return share < 1 && share >= 0.995 ? "over 99%" : `${Math.round(100 * share)}%`;
}

export const bar = (share) => ({ class: "bar", style: { "--share": `${100 * (share || 0)}%` } });

/** A row's first cell is its heading. A cell is its content, or an element that is ready. */
export function row([heading, ...cells], headingAttributes) {
  const cell = (content) => (content?.tagName === "TD" ? content : html("td", null, content));
  return html(
    "tr",
    null,
    html("th", { scope: "row", ...headingAttributes }, heading),
    cells.map(cell),
  );
}

export function table(headings, rows) {
  const head = html(
    "tr",
    null,
    headings.map((heading) => html("th", { scope: "col" }, heading)),
  );
  return html("table", null, html("thead", null, head), html("tbody", null, rows));
}

export function setOptions(select, options, value) {
  const key = JSON.stringify(options);
  if (select.dataset.options !== key) {
    select.dataset.options = key;
    select.replaceChildren(...options.map(([each, text]) => new Option(text, each)));
  }
  select.value = value;
}

/** A number as people type it, with a decimal comma too; NaN if it is none. */
export const typedNumber = (text) => (text.trim() ? Number(text.replace(",", ".")) : Number.NaN);
