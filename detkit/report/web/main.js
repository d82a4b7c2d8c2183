// Draws the parts of the report whose inputs have changed.

import { chosenModel, follow, NO_FILTERS, state, threshold } from "detkit/address.js";
import { connectClasses, drawClasses } from "detkit/classes.js";
import { drawConfusion } from "detkit/confusion.js";
import { countsAt } from "detkit/counting.js";
import { drawCurves } from "detkit/curves.js";
import { connectGallery, drawGallery } from "detkit/gallery.js";
import { drawSummary } from "detkit/summary.js";
import { connectThreshold, drawThreshold } from "detkit/threshold.js";
import { connectViewer, drawViewer } from "detkit/viewer.js";

// Each part, and what it depends on beside the model and the threshold.
const PARTS = new Map([
  [drawThreshold, []],
  [drawSummary, []],
  [drawGallery, [...Object.keys(NO_FILTERS), "sort"]],
  [drawClasses, []],
  [drawCurves, ["class"]],
  [drawConfusion, []],
  [drawViewer, ["photo", "box"]],
]);
const drawnFor = new Map();

function draw() {
  const counts = countsAt(chosenModel(), threshold());
  for (const [drawPart, keys] of PARTS) {
    const inputs = JSON.stringify(["model", "score", ...keys].map((key) => state[key]));
    if (drawnFor.get(drawPart) !== inputs) drawPart(counts);
    drawnFor.set(drawPart, inputs);
  }
}

connectThreshold();
connectGallery();
connectClasses();
connectViewer();
follow(draw);
document.querySelector("main").ariaBusy = false;
