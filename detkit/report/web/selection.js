// Which crops the gallery shows, and in what order.
// A box is a number: a detection's row, or the complement (~) of an object's row.

import { placeIn, state } from "detkit/address.js";
import { countsAt } from "detkit/counting.js";
import { data, IGNORED, TRUE, WRONG_CLASS } from "detkit/data.js";

export const UNPAIRED = "not mixed up";
export const SHOWS = {
  errors: "all errors",
  fn: "missed objects",
  fp: "wrong boxes",
  tp: "right boxes",
  objects: "all objects",
  ignored: "crowds and ignored",
  labels: "labels that may be wrong",
  ...(data.models.length > 1 && { lost: "lost objects", gained: "gained objects" }),
};
export const SORTS = {
  "": "highest score",
  "low-score": "lowest score",
  "high-iou": "highest IoU",
  "low-iou": "lowest IoU",
  large: "largest",
  small: "smallest",
  image: "image",
};
const SAMPLED_ONE_IN = 64;

export const tableOf = (model, box) => (box < 0 ? data.objects : model.detections);
export const rowOf = (box) => (box < 0 ? ~box : box);
export const columnOf = (model, box, column) => tableOf(model, box)[column][rowOf(box)];
export const shownKind = () => (Object.hasOwn(SHOWS, state.show) ? state.show : "errors");

export function whyChoices(model, show) {
  const choices = {
    errors: [...data.reasons, ...data.kinds],
    fn: [...data.reasons, UNPAIRED],
    fp: [...data.kinds, UNPAIRED],
    lost: data.reasons,
    labels: model.issueKinds,
  };
  return choices[show] ?? [];
}

/** The filters in the address, without those that mean nothing here. */
export function filtersOf(model) {
  const show = shownKind();
  const why = whyChoices(model, show).includes(state.why) ? state.why : "";
  const takesClass = why === data.reasons[WRONG_CLASS] && show !== "labels";
  return {
    show,
    why,
    takesClass,
    label: placeIn(data.classes, state.class),
    taken: takesClass ? placeIn(data.classes, state.as) : -1,
    size: data.sizes.indexOf(state.size),
    slice: placeIn(data.slices, state.slice),
  };
}

function wantedImages(slice) {
  const wanted = new Uint8Array(data.images.length).fill(slice < 0);
  for (const image of data.slices[slice]?.images ?? []) wanted[image] = 1;
  const search = state.image.trim().toLowerCase();
  return search
    ? wanted.map((isWanted, at) => isWanted && data.imageNames[at].toLowerCase().includes(search))
    : wanted;
}

function detectionTest({ model, passes, isMixedUp }, { show, why }) {
  const { outcome } = model.detections;
  const kind = data.kinds.indexOf(why);
  if (show === "tp" || show === "ignored") {
    const wanted = show === "tp" ? TRUE : IGNORED;
    return (row) => passes[row] && outcome[row] === wanted;
  }
  if (show !== "fp" && show !== "errors") return null;
  if (why === UNPAIRED) return (row) => passes[row] && outcome[row] < TRUE && !isMixedUp[row];
  return (row) => passes[row] && (why ? outcome[row] === kind : outcome[row] < TRUE);
}

function objectTest({ model, threshold, reason, finder }, { show, why, taken }) {
  const baseline = countsAt(data.models[0], threshold).reason;
  const fits = data.reasons.map(
    (each, at) => !why || each === why || (why === UNPAIRED && at !== WRONG_CLASS),
  );
  const isMissed = (object) =>
    reason[object] >= 0 &&
    fits[reason[object]] &&
    (taken < 0 || model.detections.label[finder[object]] === taken);
  const tests = {
    errors: isMissed,
    fn: isMissed,
    objects: (object) => data.objects.counted[object],
    ignored: (object) => !data.objects.counted[object],
    lost: (object) => isMissed(object) && baseline[object] < 0,
    gained: (object) => reason[object] < 0 && baseline[object] >= 0,
  };
  return tests[show];
}

function sortKey({ model, finder, overlap }) {
  const found = model.detections;
  const score = (box) => (box < 0 ? (found.score[finder[~box]] ?? -Infinity) : found.score[box]);
  const iou = (box) => (box < 0 ? overlap[~box] : found.iou[box]);
  const area = (box) => columnOf(model, box, "width") * columnOf(model, box, "height");
  const keys = {
    "low-score": score,
    "high-iou": (box) => -iou(box),
    "low-iou": iou,
    large: (box) => -area(box),
    small: area,
    image: (box) => columnOf(model, box, "image"),
  };
  return Object.hasOwn(keys, state.sort) ? keys[state.sort] : (box) => -score(box);
}

/** A sample bounds the keys first, so that half a million boxes need not be sorted. */
function firstOf(entries, keyOf, count) {
  if (count <= 0) return [];
  const sample = Float64Array.from({ length: entries.length / SAMPLED_ONE_IN }, (_, at) =>
    keyOf(entries[at * SAMPLED_ONE_IN]),
  );
  const bound = sample.sort()[count] ?? Infinity;
  const near = [];
  let ties = 0;
  for (const entry of entries) {
    const key = keyOf(entry);
    if (key < bound || (key === bound && ties++ < count)) near.push({ entry, key });
  }
  return near
    .sort((a, b) => a.key - b.key || 0)
    .slice(0, count)
    .map(({ entry }) => entry);
}

/** The first `count` items, those with a photo first, and how many there are. */
export function select(counts, count) {
  const { model } = counts;
  const filters = filtersOf(model);
  const images = wantedImages(filters.slice);
  const hasPhoto = images.map((_, image) => image in data.photos);
  const lists = [[], []];
  const offer = (entry, table, row) => {
    const image = table.image[row];
    const fits =
      (filters.label < 0 || table.label[row] === filters.label) &&
      (filters.size < 0 || table.size[row] === filters.size);
    if (fits && images[image]) lists[hasPhoto[image] ? 0 : 1].push(entry);
  };
  let [keyOf, itemOf] = [sortKey(counts), (box) => ({ box })];
  if (filters.show === "labels") {
    const { kind, object, detection } = model.issues;
    const boxOf = (issue) => (object[issue] < 0 ? detection[issue] : ~object[issue]);
    kind.forEach((each, issue) => {
      if (filters.why && model.issueKinds[each] !== filters.why) return;
      offer(issue, tableOf(model, boxOf(issue)), rowOf(boxOf(issue)));
    });
    const ofBox = keyOf;
    keyOf = (issue) => (state.sort ? ofBox(boxOf(issue)) : issue);
    itemOf = (issue) => ({ box: boxOf(issue), issue });
  } else {
    const [isDetection, isObject] = [detectionTest(counts, filters), objectTest(counts, filters)];
    const found = model.detections;
    for (let row = 0; isDetection && row < found.length; row++)
      if (isDetection(row)) offer(row, found, row);
    for (let row = 0; isObject && row < data.objects.length; row++)
      if (isObject(row)) offer(~row, data.objects, row);
  }
  const first = firstOf(lists[0], keyOf, count);
  const items = [...first, ...firstOf(lists[1], keyOf, count - first.length)].map(itemOf);
  return { items, total: lists[0].length + lists[1].length, withoutPhoto: lists[1].length };
}
