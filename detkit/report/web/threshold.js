// The controls of the one score threshold.

import { chosenModel, FLOOR, go, threshold } from "detkit/address.js";
import { curveOf, inPrecision } from "detkit/counting.js";
import { data } from "detkit/data.js";
import { byId, rate, setOptions, typedNumber } from "detkit/dom.js";

const STOPS_OF_EACH_KIND = 200;

/** One model's distinct scores. Point `n` is the threshold that lets the best `n` of them pass. */
class Scale {
  constructor(model) {
    this.model = model;
    this.curve = curveOf(model);
    this.last = this.curve.score.findLastIndex((score) => score > FLOOR) + 1;
    // Stops that follow the scores, the hits and plain steps, as each alone leaves wide gaps.
    const { score, tp } = this.curve;
    const stops = new Set([0]);
    for (let step = 1; step <= STOPS_OF_EACH_KIND && this.last; step++) {
      const share = step / STOPS_OF_EACH_KIND;
      if (step % 4 === 0) stops.add(Math.round(share * this.last)); // most scores are very low
      stops.add(this.firstWhere((point) => tp[point] > share * tp[this.last - 1]));
      stops.add(this.pointOf(score[0] + share * (score[this.last - 1] - score[0])));
    }
    this.stops = [...stops].sort((a, b) => b - a);
  }

  firstWhere(test) {
    let [low, high] = [0, this.last];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (test(middle)) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  pointOf(cut) {
    return this.firstWhere((point) => this.curve.score[point] <= inPrecision(this.model, cut));
  }

  /** The shortest decimal that cuts the scores there. */
  thresholdOf(point) {
    const { score } = this.curve;
    const lowestIn = score[point - 1] ?? Infinity;
    const highestOut = Math.max(
      score[point] ?? lowestIn - (Math.abs(lowestIn) / 20 || 0.01),
      FLOOR,
    );
    for (let digits = 2; digits < 18; digits++) {
      const nearest = Number(highestOut.toFixed(digits));
      for (const cut of [nearest, Number((nearest + 10 ** -digits).toFixed(digits))]) {
        const held = inPrecision(this.model, cut);
        if (highestOut <= held && held < lowestIn) return cut;
      }
    }
    return highestOut;
  }

  /** The point with the highest merit, the first of equals; 0 if none has any. */
  best(meritOf) {
    let [best, highest] = [0, 0];
    for (let point = 0; point < this.last; point++) {
      const merit = meritOf(this.curve.at(point));
      if (merit > highest) [best, highest] = [point + 1, merit];
    }
    return best;
  }
}

const scales = new Map();

function scale() {
  const model = chosenModel();
  if (!scales.has(model)) scales.set(model, new Scale(model));
  return scales.get(model);
}

const currentPoint = () => scale().pointOf(threshold() ?? 0.25);
const say = (text) => byId("target-note").replaceChildren(text);

function moveTo(point, entry = "same") {
  say("");
  if (scale().last)
    go({ score: scale().thresholdOf(Math.min(Math.max(point, 0), scale().last)) }, entry);
}

function takeTyped() {
  const typed = typedNumber(byId("score").value);
  if (Number.isFinite(typed)) go({ score: Math.max(typed, FLOOR) }, "same");
  byId("score").ariaInvalid = !Number.isFinite(typed);
  if (!Number.isFinite(typed)) say("The threshold must be a number, such as 0.25.");
  else say(typed < FLOOR ? "This page holds no lower scores." : "");
}

function aimAtTarget() {
  const [metric, text] = [byId("target-rate").value, byId("target").value.trim()];
  const target = text.endsWith("%") ? typedNumber(text.slice(0, -1)) / 100 : typedNumber(text);
  if (!(target > 0 && target <= 1))
    return say("The target must be above 0 and at most 1, such as 0.9.");
  const other = metric === "precision" ? "recall" : "precision";
  const point = scale().best((counts) => (counts[metric] >= target ? counts[other] : 0));
  if (!point) {
    const best = scale().best((counts) => counts[metric]);
    return say(
      `No threshold reaches that. The best ${metric} is ${rate(best && scale().curve.at(best - 1)[metric])}.`,
    );
  }
  moveTo(point, "new");
  return say(
    "That holds on these images. For a threshold that holds on new ones, use detkit thresholds.",
  );
}

export function connectThreshold() {
  byId("model").onchange = ({ target }) => go({ model: target.value });
  byId("score").onchange = byId("controls").onsubmit = takeTyped;
  byId("lower").onclick = () => moveTo(currentPoint() + 1);
  byId("higher").onclick = () => moveTo(currentPoint() - 1);
  // Browsers limit how often an address may change, so it waits for the end of a drag.
  byId("slider").oninput = ({ target }) => moveTo(scale().stops[target.value], "none");
  byId("slider").onchange = () => go({}, "same");
  byId("targets").onsubmit = aimAtTarget;
  byId("best-f1").onclick = () =>
    moveTo(
      scale().best((counts) => counts.f1),
      "new",
    );
  byId("reset").onclick = () => {
    say("");
    go({ score: "" });
  };
}

export function drawThreshold() {
  const models = data.models.map((model, place) => [place, model.name]);
  setOptions(byId("model"), models, data.models.indexOf(chosenModel()));
  Object.assign(byId("score"), {
    value: threshold() ?? "",
    placeholder: "by class",
    ariaInvalid: false,
  });
  const [{ stops }, point] = [scale(), currentPoint()];
  Object.assign(byId("slider"), {
    max: stops.length - 1,
    ariaValueText: threshold() ?? "by class",
  });
  byId("slider").value = stops.findIndex((stop) => stop <= point);
}
