// One detection or object: its layer, its partner, and what to say of it.

import { data, IGNORED, LOW_SCORE, TRUE, WRONG_CLASS } from "detkit/data.js";
import { name } from "detkit/dom.js";
import { columnOf } from "detkit/selection.js";

/** Also the class of its color. */
export function layerOf({ model, passes, reason }, box) {
  if (box < 0) {
    if (!data.objects.counted[~box]) return "ignored";
    return reason[~box] < 0 ? "found" : "fn";
  }
  const outcome = model.detections.outcome[box];
  if (!passes[box]) return "below";
  if (outcome === IGNORED) return "ignored";
  return outcome === TRUE ? "tp" : "fp";
}

export const classesOf = (counts, box) => `${layerOf(counts, box)}${box < 0 ? " object" : ""}`;

/** The box on the other side that it matched, or that explains its error; null for none. */
export function partnerOf({ model, finder }, box) {
  if (box < 0) return finder[~box] < 0 ? null : finder[~box];
  return model.detections.partner[box] < 0 ? null : ~model.detections.partner[box];
}

export const className = (model, box) => name(data.classes[columnOf(model, box, "label")]);

export function scoreOf(model, box) {
  const score = model.detections.score[box];
  return score > 0.99 && score < 1 ? score.toFixed(5) : String(Number(score.toPrecision(3)));
}

export const titleOf = (model, box) => [
  className(model, box),
  box >= 0 && ` ${scoreOf(model, box)}`,
];

const iouText = (steps) => `IoU ${(steps / data.steps.iou).toFixed(3).slice(0, -1)}`;

function ofObject(counts, box) {
  const [{ model }, reason, partner] = [counts, counts.reason[~box], partnerOf(counts, box)];
  if (!data.objects.counted[~box]) return "a crowd, or ignored";
  if (reason < 0) return `found at ${scoreOf(model, partner)}, ${iouText(counts.overlap[~box])}`;
  if (reason === WRONG_CLASS) return ["missed: taken for ", titleOf(model, partner)];
  if (reason === LOW_SCORE) return `missed: low score, ${scoreOf(model, partner)}`;
  return `missed: ${data.reasons[reason]}${partner === null ? "" : `, ${iouText(counts.overlap[~box])}`}`;
}

function ofDetection(counts, box) {
  const [{ model }, partner] = [counts, partnerOf(counts, box)];
  const [outcome, iou] = [model.detections.outcome[box], iouText(model.detections.iou[box])];
  if (!counts.passes[box]) return "below the threshold";
  if (outcome === IGNORED) return "ignored: neither right nor wrong";
  if (outcome === TRUE) return `right, ${iou}`;
  const kind = `wrong: ${data.kinds[outcome]}`;
  return partner === null ? kind : [`${kind}, ${iou} with `, className(model, partner)];
}

export const storyOf = (counts, box) =>
  box < 0 ? ofObject(counts, box) : ofDetection(counts, box);
