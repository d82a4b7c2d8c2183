// The crops, and the controls that choose them.

import { go, link, state } from "detkit/address.js";
import { classesOf, className, partnerOf, storyOf, titleOf } from "detkit/boxes.js";
import { data } from "detkit/data.js";
import { byId, html, name, replace, setOptions, svg, whole } from "detkit/dom.js";
import { columnOf, filtersOf, SHOWS, SORTS, select, whyChoices } from "detkit/selection.js";
import { around, drawBox, drawPhoto, frameOf, rectOf } from "detkit/shapes.js";

const PAGE = 24;
const MARGIN = 1.35; // a crop's side over its boxes'
const SMALLEST_SIDE = 48; // pixels, so that a tiny object has its surroundings
const listed = { counts: null, items: [] };

/** A square around the boxes, moved into the image as far as they allow. */
function cropOf(rect, frame) {
  const side = Math.max(Math.max(rect.width, rect.height) * MARGIN, SMALLEST_SIDE);
  const start = (low, length, limit) => {
    const centered = low + (length - side) / 2;
    if (side > limit || low < 0 || low + length > limit) return centered;
    const edge = side / 30; // for the lines of a box at the image's border
    return Math.min(Math.max(centered, -edge), limit - side + edge);
  };
  return [
    start(rect.x, rect.width, frame.width),
    start(rect.y, rect.height, frame.height),
    side,
    side,
  ];
}

function issueStory({ model }, issue) {
  const [kind, detection] = [
    model.issueKinds[model.issues.kind[issue]],
    model.issues.detection[issue],
  ];
  const suggests = kind === "wrong class" && [": perhaps ", className(model, detection)];
  return [
    `label ${kind === "wrong class" ? "of the wrong class" : kind}`,
    suggests,
    ` (suspicion ${model.issues.score[issue].toFixed(2)})`,
  ];
}

function drawItem(counts, { box, issue }) {
  const { model } = counts;
  const isIssue = issue !== undefined;
  const evidence =
    isIssue && box < 0 && model.issues.detection[issue] >= 0 ? model.issues.detection[issue] : null;
  const partner = isIssue ? evidence : partnerOf(counts, box);
  const boxes = (partner === null ? [box] : [box, partner]).sort((a, b) => a - b);
  const photo = columnOf(model, box, "image");
  const viewBox = cropOf(around(boxes.map((each) => rectOf(model, each))), frameOf(photo)).join(
    " ",
  );
  const content = [
    svg(
      "svg",
      { viewBox, "aria-hidden": true },
      drawPhoto(photo),
      boxes.map((each) => drawBox(counts, each)),
    ),
    html("strong", { class: `key ${classesOf(counts, box)}` }, titleOf(model, box)),
    html("div", null, isIssue ? issueStory(counts, issue) : storyOf(counts, box)),
    html("div", { class: "quiet" }, name(data.imageNames[photo])),
  ];
  return html("li", null, link({ photo, box }, null, content));
}

function drawFilters(model) {
  const filters = filtersOf(model);
  const { elements } = byId("filters");
  const offer = (key, options, value) => {
    setOptions(elements[key], [["", "any"], ...options], value === -1 ? "" : value);
    elements[key].parentElement.hidden = !options.length;
  };
  const classes = [...data.classes.entries()];
  setOptions(elements.show, Object.entries(SHOWS), filters.show);
  offer(
    "why",
    whyChoices(model, filters.show).map((why) => [why, why]),
    filters.why,
  );
  offer("class", classes, filters.label);
  offer("as", filters.takesClass ? classes : [], filters.taken);
  offer(
    "size",
    data.objects.size[0] < 0 ? [] : data.sizes.map((size) => [size, size]),
    data.sizes[filters.size] ?? "",
  );
  offer(
    "slice",
    data.slices.map((slice, at) => [at, slice.name]),
    filters.slice,
  );
  const sorts = { ...SORTS, ...(filters.show === "labels" && { "": "suspicion" }) };
  setOptions(
    elements.sort,
    Object.entries(sorts),
    Object.hasOwn(SORTS, state.sort) ? state.sort : "",
  );
  if (elements.image.value !== state.image) elements.image.value = state.image;
}

function showMore() {
  const { items, total, withoutPhoto } = select(listed.counts, listed.items.length + PAGE);
  byId("gallery").append(
    ...items.slice(listed.items.length).map((item) => drawItem(listed.counts, item)),
  );
  listed.items = items;
  byId("more").hidden = items.length === total;
  replace("gallery-count", `${whole(total)} in this selection.`);
  const isMixed = withoutPhoto && Object.keys(data.photos).length;
  replace(
    "gallery-note",
    items.length < total && `The first ${whole(items.length)} are shown. `,
    isMixed && `${whole(withoutPhoto)} have no photo in this page, and come last.`,
  );
}

export function drawGallery(counts) {
  Object.assign(listed, { counts, items: [] });
  drawFilters(counts.model);
  replace("gallery");
  showMore();
}

/** The box before or after this one in the gallery; undefined at either end. */
export function neighborOf(box, step) {
  const place = listed.items.findIndex((item) => item.box === box);
  if (place === listed.items.length - 1 && !byId("more").hidden) showMore();
  return place < 0 ? undefined : listed.items[place + step]?.box;
}

export function connectGallery() {
  byId("filters").oninput = ({ target }) =>
    go({ [target.name]: target.value }, target.name === "image" ? "same" : "new");
  byId("more").onclick = showMore;
}
