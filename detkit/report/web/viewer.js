// One whole photo with all its boxes.

import { go, placeIn, state } from "detkit/address.js";
import { classesOf, layerOf, partnerOf, storyOf, titleOf } from "detkit/boxes.js";
import { data } from "detkit/data.js";
import { byId, counted, html, name, replace, svg } from "detkit/dom.js";
import { neighborOf } from "detkit/gallery.js";
import { columnOf } from "detkit/selection.js";
import { around, drawBox, drawPhoto, frameOf, rectOf } from "detkit/shapes.js";
import { Zoom } from "detkit/zoom.js";

// In the order of their claim to a label.
const LAYERS = {
  fn: ["missed objects", true],
  fp: ["wrong boxes", true],
  tp: ["right boxes", true],
  found: ["found objects", false],
  ignored: ["crowds and ignored", true],
  below: ["below the threshold", false],
  labels: ["labels", true],
};
const LABEL_HEIGHT = 16;
const REACH = 4; // pixels around a box within which a pointer is on it
const MOST_IN_TIP = 6;

const view = { counts: null, image: -1, picked: null, entries: [], zoom: null };
const isOn = (layer) => byId("layers").elements[layer].checked;
const overlap = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

function boxesIn(model, image) {
  const boxes = [];
  for (let row = 0; row < data.objects.length; row++)
    if (data.objects.image[row] === image) boxes.push(~row);
  for (let row = 0; row < model.detections.length; row++)
    if (model.detections.image[row] === image) boxes.push(row);
  return boxes;
}

function describe(box) {
  const id = box < 0 && data.annotationIds?.[~box];
  const title = html(
    "span",
    { class: `key ${classesOf(view.counts, box)}` },
    titleOf(view.counts.model, box),
  );
  return [
    title,
    html(
      "span",
      { class: "meaning" },
      storyOf(view.counts, box),
      id && [", annotation ", name(id)],
    ),
  ];
}

/** Each label takes the first free place by its box. One that finds none waits for more zoom. */
function placeLabels() {
  const { clientWidth, clientHeight } = byId("stage");
  const stage = { x: 0, y: 0, width: clientWidth, height: clientHeight };
  const taken = [];
  let waiting = 0;
  for (const { box, rect, label, labelWidth } of view.entries) {
    const at = view.zoom.onStage(rect);
    const [above, below] = [at.y - LABEL_HEIGHT, at.y + at.height];
    const inside = Math.max(at.y, 0);
    const heights = box < 0 ? [below, above] : [above, below];
    heights.push(
      inside,
      below - LABEL_HEIGHT,
      above - LABEL_HEIGHT,
      below + LABEL_HEIGHT,
      inside + LABEL_HEIGHT,
    );
    const x = Math.max(Math.min(at.x, clientWidth - labelWidth), 0);
    const isInView =
      isOn("labels") && overlap({ ...at, width: at.width + 1, height: at.height + 1 }, stage);
    const place =
      isInView &&
      heights
        .filter((y) => y >= 0 && y + LABEL_HEIGHT <= clientHeight)
        .map((y) => ({ x, y, width: labelWidth, height: LABEL_HEIGHT }))
        .find((each) => !taken.some((other) => overlap(each, other)));
    label.hidden = !place;
    if (place) {
      taken.push(place);
      label.style.translate = `${place.x}px ${place.y}px`;
    } else if (isInView) waiting++;
  }
  const lacksPhoto = !data.photos[view.image] && "This image has no photo in the page. ";
  replace(
    "viewer-note",
    lacksPhoto,
    waiting && `Zoom in to see ${counted(waiting, "more label")}.`,
  );
}

function onZoom() {
  byId("stage").firstChild?.setAttribute("viewBox", view.zoom.viewBox.join(" "));
  if (byId("tip")) showTip(null);
  placeLabels();
}

/** Dim all but these boxes, if there are any. */
function stress(boxes) {
  for (const { box, shape, label } of view.entries) {
    const isFaint = boxes.length > 0 && !boxes.includes(box);
    shape.classList.toggle("faint", isFaint);
    label.style.opacity = isFaint ? 0.25 : 1;
  }
}

function showTip(place) {
  const [x, y] = place ?? [];
  const near = { x: x - REACH, y: y - REACH, width: 2 * REACH, height: 2 * REACH };
  const under = view.entries
    .filter(({ rect }) => place && overlap(view.zoom.onStage(rect), near))
    .sort((a, b) => a.rect.width * a.rect.height - b.rect.width * b.rect.height);
  const boxes = under.slice(0, MOST_IN_TIP).map(({ box }) => box);
  const [tip, stage] = [byId("tip"), byId("stage")];
  const more = under.length > boxes.length && `and ${under.length - boxes.length} larger`;
  replace(
    "tip",
    boxes.map((box) => html("div", null, describe(box))),
    more,
  );
  tip.hidden = !boxes.length;
  stress(boxes);
  const left = Math.max(Math.min(x + 14, stage.clientWidth - tip.offsetWidth), 0);
  const top =
    y + 14 + tip.offsetHeight < stage.clientHeight
      ? y + 14
      : Math.max(y - 14 - tip.offsetHeight, 0);
  if (boxes.length) tip.style.translate = `${left}px ${top}px`;
}

function listEntry({ box, rect }) {
  const button = html(
    "button",
    { type: "button", "aria-current": box === view.picked },
    describe(box),
  );
  button.onpointerenter = button.onfocus = () => stress([box, partnerOf(view.counts, box)]);
  button.onpointerleave = button.onblur = () => stress([]);
  button.onclick = () => {
    view.zoom.fit(rect, 0.6);
    button.onfocus();
  };
  return html("li", null, button);
}

function drawLayers() {
  const { counts, image, picked } = view;
  const chosen = picked === null ? [] : [picked, partnerOf(counts, picked)];
  const claim = (box) =>
    chosen.includes(box)
      ? chosen.indexOf(box) - 2
      : Object.keys(LAYERS).indexOf(layerOf(counts, box));
  view.entries = boxesIn(counts.model, image)
    .filter((box) => chosen.includes(box) || isOn(layerOf(counts, box)))
    .sort((a, b) => claim(a) - claim(b))
    .map((box) => ({
      box,
      rect: rectOf(counts.model, box),
      shape: drawBox(counts, box),
      label: html("span", { class: `label ${layerOf(counts, box)}` }, titleOf(counts.model, box)),
    }));
  const objectsFirst = view.entries.toReversed().sort((a, b) => (b.box < 0) - (a.box < 0));
  replace(
    "stage",
    svg(
      "svg",
      { "aria-hidden": true },
      drawPhoto(image),
      objectsFirst.map(({ shape }) => shape),
    ),
    view.entries.map(({ label }) => label),
    html("div", { id: "tip", hidden: "" }),
  );
  for (const entry of view.entries) entry.labelWidth = entry.label.offsetWidth;
  replace("boxes", view.entries.map(listEntry));
  onZoom();
}

function fitPhoto() {
  const frame = frameOf(view.image);
  view.zoom.fit(
    frame.width ? frame : around([frame, ...view.entries.map(({ rect }) => rect)]),
    0.97,
  );
}

function pickedBox(model, image) {
  const box = /^-?\d+$/.test(state.box) ? Number(state.box) : null;
  return box !== null && columnOf(model, box, "image") === image ? box : null;
}

export function drawViewer(counts) {
  const image = placeIn(data.imageNames, state.photo);
  const dialog = byId("viewer");
  if (image < 0) return dialog.open && dialog.close();
  if (!dialog.open) dialog.showModal();
  Object.assign(view, { counts, image, picked: pickedBox(counts.model, image) });
  replace(
    "viewer-title",
    name(data.imageNames[image]),
    data.models.length > 1 && [", by ", name(counts.model.name)],
  );
  for (const [id, step] of [
    ["previous", -1],
    ["next", 1],
  ]) {
    const box = neighborOf(view.picked, step);
    byId(id).disabled = box === undefined;
    byId(id).onclick = () => go({ photo: columnOf(counts.model, box, "image"), box }, "same");
  }
  drawLayers();
  return fitPhoto();
}

export function connectViewer() {
  const choices = Object.entries(LAYERS).map(([layer, [text, isChecked]]) => {
    const key =
      layer === "labels"
        ? undefined
        : `key ${layer}${["fn", "found"].includes(layer) ? " object" : ""}`;
    const box = html("input", {
      type: "checkbox",
      name: layer,
      checked: isChecked ? "" : undefined,
    });
    return html("label", null, box, " ", html("span", { class: key }, text));
  });
  byId("layers").append(...choices);
  byId("layers").onchange = drawLayers;
  view.zoom = new Zoom(byId("stage"), onZoom, showTip);
  byId("zoom-in").onclick = () => view.zoom.step(1);
  byId("zoom-out").onclick = () => view.zoom.step(-1);
  byId("zoom-fit").onclick = fitPhoto;
  byId("close").onclick = () => byId("viewer").close();
  byId("viewer").onclose = () =>
    state.photo && !byId("viewer").open && go({ photo: "", box: "" }, "same");
  addEventListener("resize", () => byId("viewer").open && fitPhoto());
}
