// Photos and shapes in SVG, in an image's pixels, from the numbers of `report/page_shapes.py`.

import { classesOf } from "detkit/boxes.js";
import { data } from "detkit/data.js";
import { svg } from "detkit/dom.js";
import { rowOf, tableOf } from "detkit/selection.js";

export function rectOf(model, box) {
  const [table, row] = [tableOf(model, box), rowOf(box)];
  const [x, y, width, height] = ["x", "y", "width", "height"].map(
    (key) => table[key][row] / data.steps.pixel,
  );
  return {
    x: x + Math.min(width, 0),
    y: y + Math.min(height, 0),
    width: Math.abs(width),
    height: Math.abs(height),
  };
}

export function around(rects) {
  const least = (edgeOf) => rects.reduce((low, rect) => Math.min(low, edgeOf(rect)), Infinity);
  const [x, y] = [least((rect) => rect.x), least((rect) => rect.y)];
  const [right, bottom] = [
    -least((rect) => -rect.x - rect.width),
    -least((rect) => -rect.y - rect.height),
  ];
  return { x, y, width: right - x, height: bottom - y };
}

/** Of 0 by 0 where the size is unknown. */
export const frameOf = (image) => ({
  x: 0,
  y: 0,
  width: data.images.width[image],
  height: data.images.height[image],
});

export function drawPhoto(image) {
  const [frame, href] = [frameOf(image), data.photos[image]];
  return [
    svg("rect", { class: "frame", ...frame }),
    href && svg("image", { ...frame, href, preserveAspectRatio: "none" }),
  ];
}

/** The runs go down each column in turn. */
function maskPath([height, ...runs]) {
  const strips = [];
  for (let at = 0, start = 0; at < runs.length; at += 2) {
    start += runs[at];
    for (const stop = start + runs[at + 1]; start < stop;) {
      const length = Math.min(stop - start, height - (start % height));
      strips.push(`M${Math.floor(start / height)} ${start % height}h1v${length}h-1z`);
      start += length;
    }
  }
  return strips.join("");
}

function pointsOf(numbers, size) {
  return Array.from({ length: numbers.length / size }, (_, at) => ({
    place: `${numbers[at * size] / data.steps.pixel} ${numbers[at * size + 1] / data.steps.pixel}`,
    isVisible: size < 3 || numbers[at * size + 2] > 0,
  }));
}

function drawPose(points) {
  const pairs =
    points.length === 17 ? data.skeleton.map((pair) => pair.map((at) => points[at])) : [];
  const bones = pairs
    .filter(([a, b]) => a.isVisible && b.isVisible)
    .map(([a, b]) => `M${a.place}L${b.place}`);
  const dots = points.filter((point) => point.isVisible).map((point) => `M${point.place}h0.001`);
  return [
    svg("path", { class: "bones", d: bones.join("") }),
    svg("path", { class: "points", d: dots.join("") }),
  ];
}

export function drawBox(counts, box) {
  const [table, row] = [tableOf(counts.model, box), rowOf(box)];
  const { x, y, width, height } = rectOf(counts.model, box);
  const parts = [svg("path", { d: `M${x} ${y}h${width}v${height}h${-width}z` })]; // a rect of no width would not show
  if (table.shapeLength?.[row]) {
    const numbers = table.shape.subarray(
      table.shapeEnd[row] - table.shapeLength[row],
      table.shapeEnd[row],
    );
    if (data.shapes === "masks")
      parts.unshift(svg("path", { class: "mask", d: maskPath(numbers) }));
    if (data.shapes === "keypoints") parts.push(drawPose(pointsOf(numbers, 3)));
    if (data.shapes === "polygons")
      parts[0] = svg("polygon", { points: pointsOf(numbers, 2).map((point) => point.place) });
  }
  return svg("g", { class: `shape ${classesOf(counts, box)}` }, parts);
}
