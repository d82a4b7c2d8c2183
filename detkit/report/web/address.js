// What the page shows lives in its address, so that a view can be bookmarked and Back works.

import { data } from "detkit/data.js";
import { html, typedNumber, whole } from "detkit/dom.js";

export const NO_FILTERS = {
  show: "errors",
  why: "",
  class: "",
  as: "",
  size: "",
  slice: "",
  image: "",
};
const DEFAULTS = { score: "", model: "", ...NO_FILTERS, sort: "", photo: "", box: "" };

export const state = { ...DEFAULTS };
let redraw;

/** A place in a list, or -1 if the text is none. */
export function placeIn(list, text) {
  return /^\d+$/.test(text) && Number(text) < list.length ? Number(text) : -1;
}

/** A comparison opens on its second model: the first is the baseline. */
export function chosenModel() {
  return data.models[placeIn(data.models, state.model)] ?? data.models[1] ?? data.models[0];
}

/** Below this, the page lacks detections. */
export const FLOOR = Math.max(...data.models.map((model) => model.floor ?? -Infinity));

/** Null stands for each class's own. */
export function threshold() {
  const typed = typedNumber(state.score);
  return Number.isFinite(typed) ? Math.max(typed, FLOOR) : data.threshold;
}

export function addressOf(changes) {
  const stated = Object.entries({ ...state, ...changes }).filter(
    ([key, value]) => value !== DEFAULTS[key],
  );
  return `#${new URLSearchParams(stated)}`;
}

/** `entry` is "new" for a step that Back undoes, "same" to change the address, or "none". */
export function go(changes, entry = "new") {
  for (const [key, value] of Object.entries(changes)) state[key] = String(value);
  if (entry === "new") history.pushState(null, "", addressOf({}));
  if (entry === "same") history.replaceState(null, "", addressOf({}));
  redraw();
}

function readAddress() {
  const stated = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(DEFAULTS)) state[key] = stated.get(key) ?? value;
  redraw();
}

function jumpTo(id) {
  const heading = document.getElementById(id);
  heading.scrollIntoView();
  heading.focus({ preventScroll: true });
}

function followLink(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.changes) go(link.changes);
  if (link.dataset.jump) jumpTo(link.dataset.jump);
}

export function follow(draw) {
  redraw = draw;
  addEventListener("hashchange", readAddress);
  addEventListener("click", followLink);
  addEventListener("submit", (event) => event.preventDefault());
  readAddress();
}

export function link(changes, attributes, ...content) {
  return Object.assign(html("a", { href: addressOf(changes), ...attributes }, content), {
    changes,
  });
}

export function galleryLink(filters, ...content) {
  return link({ ...NO_FILTERS, sort: "", ...filters }, { "data-jump": "gallery-heading" }, content);
}

/** A count, which leads to what it counts. */
export const countLink = (count, filters) => (count ? galleryLink(filters, whole(count)) : "0");
