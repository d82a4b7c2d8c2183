// What one model finds and misses at a score threshold. It gives what `Result.rows` gives.

import {
  BADLY_PLACED,
  data,
  LOCALISATION,
  LOW_SCORE,
  NOT_SEEN,
  TRUE,
  WRONG_CLASS,
} from "detkit/data.js";

/** As NumPy does, compare in the scores' own precision. */
export function inPrecision(model, threshold) {
  return model.detections.score instanceof Float32Array ? Math.fround(threshold) : threshold;
}

/** How many detections have a greater score. They come first. */
export function countAbove(model, threshold) {
  const scores = model.detections.score;
  const cut = inPrecision(model, threshold);
  let [low, high] = [0, scores.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (scores[middle] > cut) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A threshold of null stands for each class's own. */
function passing(model, threshold) {
  const { score, label, length } = model.detections;
  const passes = new Uint8Array(length);
  if (threshold !== null) return passes.fill(1, 0, countAbove(model, threshold));
  const cuts = model.classThresholds.map((cut) => inPrecision(model, cut ?? Infinity));
  for (let row = 0; row < length; row++) passes[row] = score[row] > cuts[label[row]];
  return passes;
}

/** For each object: the reason that it is missed or -1, and the detection behind that or -1. */
function explainObjects(model, passes) {
  const { outcome, partner, iou, length } = model.detections;
  const reason = data.objects.counted.map((isCounted) => (isCounted ? NOT_SEEN : -1));
  const finder = new Int32Array(reason.length).fill(-1);
  const overlap = new Int32Array(reason.length);
  const explain = (object, row, why, steps) => {
    reason[object] = why;
    finder[object] = row;
    overlap[object] = steps;
  };
  for (let row = 0; row < length; row++) {
    const object = partner[row];
    if (outcome[row] === TRUE) {
      if (passes[row]) explain(object, row, -1, iou[row]);
      else if (reason[object] === NOT_SEEN) explain(object, row, LOW_SCORE, iou[row]);
    } else if (outcome[row] === LOCALISATION && passes[row] && reason[object] > BADLY_PLACED) {
      explain(object, row, BADLY_PLACED, iou[row]);
    }
  }
  model.shared.object.forEach((object, pair) => {
    const row = model.shared.detection[pair];
    if (passes[row] && reason[object] === NOT_SEEN)
      explain(object, row, BADLY_PLACED, model.shared.iou[pair]);
  });
  const isMixedUp = new Uint8Array(length);
  const pairs = model.otherClass;
  for (let pair = 0; pair < pairs.length; pair++) {
    const [row, object] = [pairs.detection[pair], pairs.object[pair]];
    if (passes[row] && !isMixedUp[row] && reason[object] > WRONG_CLASS) {
      explain(object, row, WRONG_CLASS, pairs.iou[pair]);
      isMixedUp[row] = 1;
    }
  }
  return { reason, finder, overlap, isMixedUp };
}

class Tally {
  constructor(count) {
    this.tp = new Int32Array(count);
    this.fp = new Int32Array(count);
    this.fn = new Int32Array(count);
  }

  /** The counts of these groups together. */
  of(...groups) {
    return this.over(groups);
  }

  over(groups) {
    const counts = { tp: 0, fp: 0, fn: 0 };
    for (const group of groups) {
      counts.tp += this.tp[group];
      counts.fp += this.fp[group];
      counts.fn += this.fn[group];
    }
    return withRates(counts);
  }
}

export function withRates({ tp, fp, fn }) {
  return {
    tp,
    fp,
    fn,
    precision: tp / (tp + fp),
    recall: tp / (tp + fn),
    f1: (2 * tp) / (2 * tp + fp + fn),
  };
}

function count(model, threshold) {
  const passes = passing(model, threshold);
  const explained = explainObjects(model, passes);
  const byClass = new Tally(data.classes.length);
  const byImage = new Tally(data.images.length);
  const bySize = new Tally(data.sizes.length + 1); // the first is for boxes without a size
  const kinds = new Int32Array(data.kinds.length);
  const reasons = new Int32Array(data.reasons.length);
  const mixUps = new Map();
  const found = model.detections;
  for (let row = 0; row < found.length; row++) {
    if (passes[row] && found.outcome[row] < TRUE) {
      kinds[found.outcome[row]]++;
      byClass.fp[found.label[row]]++;
      byImage.fp[found.image[row]]++;
      bySize.fp[found.size[row] + 1]++;
    }
  }
  const { counted, label, image, size, length } = data.objects;
  for (let object = 0; object < length; object++) {
    if (!counted[object]) continue;
    const reason = explained.reason[object];
    const outcome = reason < 0 ? "tp" : "fn";
    byClass[outcome][label[object]]++;
    byImage[outcome][image[object]]++;
    bySize[outcome][size[object] + 1]++;
    if (reason >= 0) reasons[reason]++;
    if (reason === WRONG_CLASS) {
      const cell = label[object] * data.classes.length + found.label[explained.finder[object]];
      mixUps.set(cell, (mixUps.get(cell) ?? 0) + 1);
    }
  }
  const total = byClass.over(data.classes.keys());
  return {
    model,
    threshold,
    passes,
    ...explained,
    byClass,
    byImage,
    bySize,
    kinds,
    reasons,
    mixUps,
    total,
  };
}

const latest = new Map();

export function countsAt(model, threshold) {
  if (latest.get(model)?.threshold !== threshold) latest.set(model, count(model, threshold));
  return latest.get(model);
}

/** The counts after each distinct score, from the highest down; of one class, or of all. */
export function curveOf(model, wanted = -1) {
  const { score, label, outcome } = model.detections;
  const end = model.floor === null ? score.length : countAbove(model, model.floor);
  const curve = { score: new Float64Array(end), tp: new Int32Array(end), fp: new Int32Array(end) };
  let [length, tp, fp, objects] = [0, 0, 0, 0];
  for (let row = 0; row < end; row++) {
    if (wanted >= 0 && label[row] !== wanted) continue;
    tp += outcome[row] === TRUE;
    fp += outcome[row] < TRUE;
    if (!length || curve.score[length - 1] !== score[row]) length++;
    curve.score[length - 1] = score[row];
    curve.tp[length - 1] = tp;
    curve.fp[length - 1] = fp;
  }
  data.objects.counted.forEach((isCounted, object) => {
    if (wanted < 0 || data.objects.label[object] === wanted) objects += isCounted;
  });
  const at = (point) =>
    withRates({ tp: curve.tp[point], fp: curve.fp[point], fn: objects - curve.tp[point] });
  return { score: curve.score.subarray(0, length), tp: curve.tp, length, at };
}
